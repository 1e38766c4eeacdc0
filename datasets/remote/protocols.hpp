#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <swaflow/core/files.hpp>

// Single requests to HTTP and S3 servers. Each is one attempt, and fails with a RequestFailure. Safe from any thread.
namespace swaflow::remote {

inline constexpr std::chrono::seconds connect_timeout{10};
/// A transfer that moves no byte for this long has failed.
inline constexpr std::chrono::seconds stall_timeout{30};
inline constexpr std::uint64_t any_size = UINT64_MAX;

/// Its text holds no secret.
struct RequestFailure : std::runtime_error {
  enum class Kind {
    missing,
    forbidden,
    /// This one address cannot be used.
    invalid,
    /// The network, the server or the credentials may recover.
    passing,
    /// No request will succeed until the user changes something.
    lasting
  };

  RequestFailure(Kind of_kind, const std::string& cause, std::chrono::seconds wait = {})
      : std::runtime_error(cause), kind(of_kind), retry_after(wait) {}

  Kind kind;
  /// What the server asks for.
  std::chrono::seconds retry_after;
};

struct ObjectInfo {
  std::string url{};
  std::uint64_t size = 0;
  /// In seconds since 1970.
  std::int64_t modified = 0;
  /// Without quotes.
  std::string etag{};

  bool operator==(const ObjectInfo&) const = default;
};

struct RangeReply {
  ObjectInfo object{};
  std::string bytes{};
  /// In place of `bytes`, from a server that sends no ranges: a temporary file with the whole object.
  std::shared_ptr<const File> whole{};
};

/// Up to `count` bytes from `offset`, which is 0 or inside the object. A server that does not tell the size may send
/// without end, so it is cut off past `max_size`, and the size is then what has come.
RangeReply http_get(const std::string& url, std::uint64_t offset, std::uint64_t count, std::uint64_t max_size);

struct ListRequest {
  /// A URL with which the keys start.
  std::string prefix{};
  /// Otherwise the keys that have a '/' after the prefix are gathered into folders.
  bool recursive = false;
  /// Only later keys are listed. It is a URL too.
  std::string after{};
  /// The `next` of the page before.
  std::string token{};
  int limit = 1000;
};

struct ListPage {
  std::vector<ObjectInfo> objects{};
  /// URLs that end in '/'.
  std::vector<std::string> folders{};
  /// Empty on the last page.
  std::string next{};
};

/// A multipart upload. Nobody sees it until it is finished.
struct Upload {
  std::string url{}, id{};
  /// The ETags of its parts.
  std::vector<std::string> parts{};
};

/// What the module "s3" implements.
class S3 {
 public:
  virtual ~S3() = default;

  /// As `http_get`.
  virtual RangeReply get(const std::string& url, std::uint64_t offset, std::uint64_t count) = 0;
  virtual ListPage list(const ListRequest& request) = 0;
  /// False if the object exists. A server without conditional writes replaces it.
  virtual bool create(const std::string& url, const std::string& bytes) = 0;
  virtual void remove(const std::string& url) = 0;

  virtual Upload begin_upload(const std::string& url) = 0;
  /// Those of this one key, whoever began them. They have no parts.
  virtual std::vector<Upload> unfinished_uploads(const std::string& url) = 0;
  /// Sends the part after those that the upload has, and returns its ETag.
  virtual std::string upload_part(const Upload& upload, const std::string& bytes) = 0;
  // These fail as `missing` for an upload that has ended already.
  virtual void finish_upload(const Upload& upload) = 0;
  virtual void abort_upload(const Upload& upload) = 0;
};

}  // namespace swaflow::remote
