#include <swaflow/review/site.hpp>

#include <openssl/crypto.h>
#include <openssl/rand.h>

#include <format>
#include <mutex>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include <swaflow/core/error.hpp>
#include <swaflow/core/install.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/review/messages.hpp>
#include <swaflow/review/next_steps.hpp>
#include <swaflow/review/pictures.hpp>

namespace swaflow::review {
namespace {

namespace json = boost::json;

constexpr std::size_t secret_bytes = 16;
constexpr int bad_request = 400, forbidden = 403, not_found = 404, server_error = 500;
/// A crowd's faces, or the copies of a blank image, may be thousands.
constexpr std::size_t most_neighbours = 500;

std::string new_secret() {
  std::array<unsigned char, secret_bytes> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw Error("the system gives no random numbers for the address.");
  std::string secret;
  for (const unsigned char byte : bytes) secret += std::format("{:02x}", byte);
  return secret;
}

std::map<std::string, Response, std::less<>> read_page() {
  const std::map<fs::path, std::string> types{{".html", "text/html; charset=utf-8"},
                                              {".css", "text/css"},
                                              {".js", "text/javascript"},
                                              {".svg", "image/svg+xml"}};
  std::map<std::string, Response, std::less<>> files;
  for (const fs::path& path : fs::directory_iterator(share_folder() / "review")) {
    if (!types.contains(path.extension())) continue;
    files[path.filename() == "index.html" ? "" : path.filename()] = {.type = types.at(path.extension()),
                                                                     .body = read_file(path)};
  }
  return files;
}

Response text_response(int status, std::string_view text) {
  return {status, "text/plain; charset=utf-8", escape_bytes(text)};
}
Response json_response(const json::object& message) {
  return {.type = "application/json", .body = json::serialize(message)};
}

/// Any port will do, since ssh may forward another. Another name means that someone's domain has been pointed here.
bool is_loopback(std::string_view host) {
  const std::string_view name = host.ends_with(']') ? host : host.substr(0, host.rfind(':'));
  return name == "127.0.0.1" || name == "localhost" || name == "[::1]";
}

std::vector<FaceId> ids_in(const json::value& list) {
  std::vector<FaceId> ids;
  for (const json::value& id : list.as_array()) ids.push_back(id.to_number<FaceId>());
  return ids;
}

}  // namespace

struct Site::State {
  explicit State(Review& opened) : review(opened), search(opened), source(messages::source(opened)) {}

  const std::string home = cat("/", new_secret(), "/");
  const std::map<std::string, Response, std::less<>> page = read_page();
  Pictures pictures;
  /// Guards what follows it.
  std::mutex mutex;
  Review& review;
  Search search;
  json::object source;

  [[nodiscard]] bool admits(const Request& request) const {
    if (request.path.size() < home.size() || CRYPTO_memcmp(request.path.data(), home.data(), home.size()) != 0)
      return false;
    if (!is_loopback(request.host) || (!request.origin.empty() && request.origin != "http://" + request.host))
      return false;
    // A link in a web terminal opens the page from another site.
    const bool opens_page = request.method == "GET" && request.path == home;
    return opens_page || request.fetch_site.empty() || request.fetch_site == "same-origin" ||
           request.fetch_site == "none";
  }

  Response route(const Request& request) {
    const std::string_view path = std::string_view(request.path).substr(home.size());
    const bool is_get = request.method == "GET";
    if (const auto file = page.find(path); is_get && file != page.end()) return file->second;
    if (is_get && folder_name(path) == "thumbnail/")
      return {.type = "image/jpeg", .body = pictures.thumbnail(source_of(path))};
    if (is_get && folder_name(path) == "photo/") {
      auto [jpeg, size] = pictures.photo(source_of(path));
      return {.type = "image/jpeg",
              .body = std::move(jpeg),
              .headers = {{"Photo-Size", cat(size.width, " ", size.height)}}};
    }
    const std::lock_guard lock(mutex);
    std::optional<json::object> message;
    if (is_get) message = get(path, request);
    if (request.method == "POST") message = post(path, json::parse(request.body));
    return message ? json_response(*message) : text_response(not_found, "There is no such page.");
  }

  FaceSource source_of(std::string_view path) {
    const std::lock_guard lock(mutex);
    return FaceSource::of(review, messages::whole_number(last_name(path)));
  }

  json::object with_progress(const std::vector<FaceId>& faces) const {
    return {{"faces", messages::faces(review, search, faces)}, {"progress", messages::progress(review, search)}};
  }

  std::optional<json::object> get(std::string_view path, const Request& request) {
    if (path == "source") return source;
    if (path == "faces") return find(messages::query_of(request, review.table()));
    if (folder_name(path) == "neighbours/") {
      const FaceId id = messages::whole_number(last_name(path));
      const Face& face = review.face(id).row;
      std::vector<FaceId> faces = review.table().is_data_set ? search.copies_of(id) : review.faces_of(face.photo);
      faces.resize(std::min(faces.size(), most_neighbours));
      return json::object{{"faces", messages::faces(review, search, faces)}};
    }
    if (folder_name(path) == "track/") {
      const std::vector<FaceId> faces =
          review.table().track_of(review.face(messages::whole_number(last_name(path))).row);
      return json::object{{"faces", messages::faces(review, search, faces)}};
    }
    if (path != "steps") return {};
    const NextSteps steps = next_steps(review);
    return json::object{{"commands", json::array(steps.commands.begin(), steps.commands.end())},
                        {"newestLabels", escape_bytes(steps.newest_labels.filename().native())}};
  }

  json::object find(const Query& query) {
    review.refresh();
    const Page found = search.find(query);
    std::vector<FaceSource> sources;
    sources.reserve(found.faces.size());
    for (const FaceId id : found.faces) sources.push_back(FaceSource::of(review, id));
    pictures.expect(std::move(sources));
    json::object message = with_progress(found.faces);
    message["total"] = found.total;
    message["before"] = found.before;
    if (found.next) message["next"] = *found.next;
    return message;
  }

  std::optional<json::object> post(std::string_view path, const json::value& body) {
    if (path == "refresh") {
      review.refresh();
      return with_progress(ids_in(body.at("faces")));
    }
    if (path == "compare") {
      const fs::path labels = next_steps(review).newest_labels;
      if (labels.empty()) throw UsageError("there are no new labels yet. Run the commands first.");
      search.comparison = compare(review.table(), read_label_file(labels, review.table().paths.base));
      return with_progress({});
    }
    const std::optional<Change> made = change(path, body);
    if (!made) return {};
    json::object message = with_progress(made->faces);
    message["change"] = made->id;
    return message;
  }

  std::optional<Change> change(std::string_view action, const json::value& body) {
    const auto label = [&] { return unescape_path(body.at("label").as_string()); };
    if (action == "relabel") return review.relabel(ids_in(body.at("faces")), label());
    if (action == "confirm") return review.confirm(ids_in(body.at("faces")));
    if (action == "reject") return review.reject(ids_in(body.at("faces")));
    if (action == "clear") return review.clear(ids_in(body.at("faces")));
    if (action == "undo") return review.undo(body.at("change").to_number<std::size_t>());
    if (action != "draw") return {};
    const auto side = [&](std::size_t place) { return body.at("box").at(place).to_number<int>(); };
    return review.draw(body.at("beside").to_number<FaceId>(), cv::Rect(side(0), side(1), side(2), side(3)),
                       body.at("rotation").to_number<int>(), label());
  }
};

Site::Site(Review& review) : state_(std::make_unique<State>(review)) {}
Site::~Site() = default;

const std::string& Site::home() const { return state_->home; }

void Site::compare_with(const FaceTable& other) {
  const std::lock_guard lock(state_->mutex);
  state_->search.comparison = compare(state_->review.table(), other);
}

Response Site::respond(const Request& request) {
  Response response;
  try {
    response = state_->admits(request)
                   ? state_->route(request)
                   : text_response(forbidden,
                                   "Open the whole address that 'swaflow review' printed. It changes at each start.");
  } catch (const BadItem& bad) {
    response = text_response(not_found, bad.what());
  } catch (const UsageError& error) {
    response = text_response(bad_request, error.what());
  } catch (const boost::system::system_error&) {
    response = text_response(bad_request, "The request is not as the page sends it.");
  } catch (const std::exception& error) {
    response = text_response(server_error, error.what());
  }
  // No other page may embed or read any of this, and no photo goes into the browser's cache on the disk.
  response.headers.insert(
      {{"Content-Security-Policy",
        "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
       {"Cross-Origin-Resource-Policy", "same-origin"},
       {"Referrer-Policy", "same-origin"},
       {"X-Content-Type-Options", "nosniff"},
       {"Cache-Control", "no-store"}});
  return response;
}

}  // namespace swaflow::review
