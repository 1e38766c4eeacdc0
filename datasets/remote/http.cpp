#include <curl/curl.h>
#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <format>
#include <mutex>
#include <optional>
#include <utility>

#include <swaflow/core/error.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/certificates.hpp>
#include <swaflow/datasets/remote/protocols.hpp>

namespace swaflow::remote {
namespace {

using enum RequestFailure::Kind;
using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

constexpr int max_redirects = 10;
constexpr long ok = 200, partial_content = 206, range_not_satisfiable = 416;

/// Handles that are not in use. Each keeps its connections open.
class HandlePool {
 public:
  /// Never destroyed, since a request may still be running as the process ends.
  static HandlePool& shared() {
    static auto* const pool = new HandlePool;
    return *pool;
  }

  Handle take() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return {curl_easy_init(), curl_easy_cleanup};
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }

  void give_back(Handle handle) {
    curl_easy_reset(handle.get());
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(handle));
  }

 private:
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

/// Encodes what a file's name may hold and a URL may not.
std::string encoded(std::string_view url) {
  std::string text;
  for (const unsigned char letter : url) {
    const bool is_plain = letter > ' ' && letter <= '~' && letter != '#';
    text += is_plain ? std::string(1, static_cast<char>(letter)) : std::format("%{:02X}", letter);
  }
  return text;
}

/// "scheme://host:port", as libcurl itself reads the URL. A port that is the scheme's own is left out.
std::string server_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  const auto part = [&](CURLUPart which, const char* before) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
    return text ? cat(before, text) : "";
  };
  return part(CURLUPART_SCHEME, "") + part(CURLUPART_HOST, "://") + part(CURLUPART_PORT, ":");
}

class Transfer {
 public:
  Transfer(std::uint64_t offset, std::uint64_t count, std::uint64_t max_size)
      : offset_(offset), count_(count), max_size_(max_size) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { HandlePool::shared().give_back(std::move(curl_)); }

  /// Returns where the server redirects to, if it does.
  std::optional<std::string> run(const std::string& url) {
    set_options(url);
    const CURLcode result = curl_easy_perform(curl_.get());
    if (write_error_) std::rethrow_exception(write_error_);
    if (result != CURLE_OK && !has_enough_) throw failure_of(result);
    if (const char* target = info<char*>(CURLINFO_REDIRECT_URL)) return target;
    const bool is_empty = status() == range_not_satisfiable && offset_ == 0;
    if (!has_content() && !is_empty) throw failure_of_status();
    return std::nullopt;
  }

  RangeReply reply(const std::string& name) {
    std::string etag = header("ETag");
    std::erase(etag, '"');
    const auto modified = std::max<curl_off_t>(0, info<curl_off_t>(CURLINFO_FILETIME_T));
    const std::uint64_t size = object_size();
    return {{name, size, modified, etag}, std::move(bytes_), whole_};
  }

 private:
  void set_options(const std::string& url) {
    const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl_.get(), option, value); };
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_RANGE, cat(offset_, "-", offset_ + count_ - 1).c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "swaflow");
    set(CURLOPT_FILETIME, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, long{connect_timeout.count()});
    set(CURLOPT_LOW_SPEED_TIME, long{stall_timeout.count()});
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_WRITEFUNCTION, &write);
    set(CURLOPT_WRITEDATA, this);
    const std::string certificates = url.starts_with("https:") ? trusted_certificates({"SSL_CERT_FILE"}) : "";
    if (!certificates.empty()) set(CURLOPT_CAINFO, certificates.c_str());
  }

  static std::size_t write(char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.receive({bytes, count});
      return transfer.has_enough_ ? 0 : count;
    } catch (...) {
      transfer.write_error_ = std::current_exception();
      return 0;
    }
  }

  void receive(std::string_view bytes) {
    if (!has_content()) return;
    if (status() == ok && !whole_ && (offset_ > 0 || (length() < 0 && bytes_.size() + bytes.size() > count_))) {
      whole_ = std::make_shared<File>(fs::temp_directory_path(), O_TMPFILE | O_RDWR);
      whole_->write(std::exchange(bytes_, {}));
    }
    if (whole_) {
      whole_->write(bytes);
      has_enough_ = whole_->size() > max_size_;
      return;
    }
    has_enough_ = bytes_.size() + bytes.size() > count_;
    bytes_ += bytes.substr(0, count_ - bytes_.size());
  }

  [[nodiscard]] std::uint64_t object_size() const {
    if (whole_) return whole_->size();
    if (status() == range_not_satisfiable) return 0;
    if (status() == ok) return length() < 0 ? bytes_.size() : length();
    const std::string range = header("Content-Range");
    const std::uint64_t size = std::strtoull(range.substr(range.rfind('/') + 1).c_str(), nullptr, 10);
    if (range.starts_with(cat("bytes ", offset_, "-")) && !bytes_.empty() && size >= offset_ + bytes_.size())
      return size;
    throw RequestFailure(invalid, "The server sent another range than was asked for.");
  }

  template <class Value>
  [[nodiscard]] Value info(CURLINFO name) const {
    Value value{};
    curl_easy_getinfo(curl_.get(), name, &value);
    return value;
  }
  [[nodiscard]] long status() const { return info<long>(CURLINFO_RESPONSE_CODE); }
  [[nodiscard]] bool has_content() const { return status() == ok || status() == partial_content; }
  /// Negative if the server has not said.
  [[nodiscard]] curl_off_t length() const { return info<curl_off_t>(CURLINFO_CONTENT_LENGTH_DOWNLOAD_T); }

  [[nodiscard]] std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
  }

  /// libcurl's longer messages may quote the URL.
  static RequestFailure failure_of(CURLcode result) {
    if (result == CURLE_PEER_FAILED_VERIFICATION) return {invalid, untrusted_server};
    if (result == CURLE_SSL_CACERT_BADFILE) return {lasting, no_certificates};
    return {result == CURLE_URL_MALFORMAT ? invalid : passing, cat(curl_easy_strerror(result), ".")};
  }

  [[nodiscard]] RequestFailure failure_of_status() const {
    const long code = status();
    const std::string cause = cat("HTTP ", code, ".");
    if (code == 404 || code == 410) return {missing, cause};
    if (code == 401 || code == 403) return {forbidden, cause};
    if (code != 408 && code != 429 && code < 500) return {invalid, cause};
    return {passing, cause, std::chrono::seconds(info<curl_off_t>(CURLINFO_RETRY_AFTER))};
  }

  std::uint64_t offset_, count_, max_size_;
  Handle curl_ = HandlePool::shared().take();
  std::string bytes_;
  std::shared_ptr<const File> whole_;
  bool has_enough_ = false;
  std::exception_ptr write_error_;
};

}  // namespace

RangeReply http_get(const std::string& url, std::uint64_t offset, std::uint64_t count, std::uint64_t max_size) {
  std::string address = encoded(with_secrets(url));
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    Transfer transfer(offset, count, max_size);
    const std::optional<std::string> target = transfer.run(address);
    if (!target) return transfer.reply(url);
    const std::string from = server_of(address);
    const std::string to = server_of(*target);
    const bool only_adds_tls = from.starts_with("http:") && to == "https" + from.substr(from.find(':'));
    if (to != from && !only_adds_tls) {
      throw RequestFailure(invalid, cat("It redirects to another server, ", to, ". If you trust that one, give the ",
                                        "address that 'curl -I' shows as the location."));
    }
    address = *target;
  }
  throw RequestFailure(invalid, "It redirects in a loop.");
}

}  // namespace swaflow::remote
