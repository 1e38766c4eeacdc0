// The module "s3", on the AWS SDK.
#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/EndpointResolver.h>
#include <aws/core/utils/HashingUtils.h>
#include <aws/core/utils/logging/CRTLogging.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/ListMultipartUploadsRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include <map>
#include <mutex>

#include <swaflow/core/text.hpp>
#include <swaflow/datasets/remote/certificates.hpp>
#include <swaflow/datasets/remote/protocols.hpp>

namespace swaflow::remote {
namespace {

namespace model = Aws::S3::Model;
using enum RequestFailure::Kind;
using Aws::S3::S3Client;

constexpr std::string_view scheme = "s3://";
constexpr unsigned max_connections = 256;
constexpr int precondition_failed = 412, range_not_satisfiable = 416, not_implemented = 501;
/// Whatever renews the credentials may be about to.
constexpr std::array credential_errors{"ExpiredToken",       "TokenRefreshRequired",  "InvalidToken",  "InvalidTokenId",
                                       "InvalidAccessKeyId", "SignatureDoesNotMatch", "RequestExpired"};
constexpr std::array passing_errors{"RequestTimeTooSkewed", "RequestTimeout", "BadDigest",
                                    "ConditionalRequestConflict"};

std::string bucket_of(const std::string& url) {
  return url.substr(0, url.find('/', scheme.size())).substr(scheme.size());
}
std::string key_in(const std::string& url) {
  return url.substr(std::min(url.size(), scheme.size() + bucket_of(url).size() + 1));
}

std::string unquoted(std::string etag) {
  std::erase(etag, '"');
  return etag;
}

template <class Request>
Request request_for(const std::string& url) {
  Request request;
  request.SetBucket(bucket_of(url));
  request.SetKey(key_in(url));
  return request;
}

/// 0 for a success.
int failed_status(const auto& outcome) {
  return outcome.IsSuccess() ? 0 : static_cast<int>(outcome.GetError().GetResponseCode());
}

void set_body(auto& request, const std::string& bytes) {
  request.SetBody(std::make_shared<Aws::StringStream>(bytes));
  request.SetContentMD5(Aws::Utils::HashingUtils::Base64Encode(Aws::Utils::HashingUtils::CalculateMD5(bytes)));
}

struct Connection {
  std::shared_ptr<const S3Client> client;
  std::string region;
  bool is_anonymous = false;
};

/// Reads the settings and credentials anew. `region` is empty unless the server has named one.
Connection connect(const std::string& region) {
  Aws::Config::ReloadCachedConfigFile();
  Aws::Config::ReloadCachedCredentialsFile();
  // The instance's metadata is asked only for credentials, by the chain, and not for a region.
  Aws::S3::S3ClientConfiguration config(Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = true});
  config.disableIMDS = false;
  config.credentialProviderConfig.imdsConfig.disableImds = false;
  const auto chain =
      std::make_shared<Aws::Auth::DefaultAWSCredentialsProviderChain>(config.ResolveCredentialProviderConfig());
  if (!region.empty()) config.region = region;
  config.endpointOverride = Aws::Config::EndpointResolver::EndpointSource("s3", config.profileName);
  config.useVirtualAddressing = config.endpointOverride.empty();
  config.followRedirects = Aws::Client::FollowRedirectsPolicy::NEVER;
  config.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(0);
  config.maxConnections = max_connections;
  config.connectTimeoutMs = std::chrono::milliseconds(connect_timeout).count();
  config.requestTimeoutMs = std::chrono::milliseconds(stall_timeout).count();
  config.allowSystemProxy = true;
  config.disableExpectHeader = true;
  // Many other servers lack Amazon's newer checksums.
  config.checksumConfig = {Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED,
                           Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED};
  if (!config.endpointOverride.starts_with("http:"))
    config.caFile = trusted_certificates({"AWS_CA_BUNDLE", "SSL_CERT_FILE"});

  // An empty chain would be searched again for each request to a public bucket.
  const bool is_anonymous = chain->GetAWSCredentials().IsEmpty();
  std::shared_ptr<Aws::Auth::AWSCredentialsProvider> credentials = chain;
  if (is_anonymous) credentials = std::make_shared<Aws::Auth::AnonymousAWSCredentialsProvider>();
  return {std::make_shared<S3Client>(credentials, nullptr, config), config.region, is_anonymous};
}

/// Only the error's code is quoted, since its message may repeat a key.
RequestFailure failure_of(const Aws::S3::S3Error& error, const Connection& connection) {
  const int status = static_cast<int>(error.GetResponseCode());
  const std::string& code = error.GetExceptionName();
  const std::string cause = cat("HTTP ", status, code.empty() ? "" : " ", code, ".");
  // The SDK gives libcurl's code only in this text.
  if (error.GetMessage().starts_with("curlCode: 60,")) return {lasting, untrusted_server};
  if (error.GetMessage().starts_with("curlCode: 77,")) return {lasting, no_certificates};
  if (error.GetErrorType() == Aws::S3::S3Errors::NETWORK_CONNECTION) return {passing, error.GetMessage() + '.'};
  if (status < 0) return {lasting, error.GetMessage() + '.'};
  if (code == "NoSuchBucket") return {lasting, "There is no such bucket. Check its name, and AWS_ENDPOINT_URL."};
  if (std::ranges::count(credential_errors, code) > 0) return {passing, cause + " Check or renew your credentials."};
  if (status == 403 && connection.is_anonymous) {
    return {forbidden, "No credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."};
  }
  if (std::ranges::count(passing_errors, code) > 0) return {passing, cause};
  if (status == 404) return {missing, cause};
  if (status == 403) return {forbidden, cause};
  if (status / 100 == 3) return {lasting, cause + " Redirects are not followed. Check AWS_ENDPOINT_URL."};
  return {status / 100 == 4 && status != 408 && status != 429 ? invalid : passing, cause};
}

class AwsS3 : public S3 {
 public:
  /// The SDK is never shut down: that would wait for threads which a forked child lacks.
  AwsS3() {
    Aws::SDKOptions options;
    options.httpOptions.preservePathSeparators = true;
    options.ioOptions.clientBootstrap_create_fn = [this] {
      Aws::Crt::Io::EventLoopGroup loop(1);
      Aws::Crt::Io::DefaultHostResolver resolver(loop, /*maxHosts=*/8, /*maxTTL=*/30);
      bootstrap_ = std::make_shared<Aws::Crt::Io::ClientBootstrap>(loop, resolver);
      return bootstrap_;
    };
    Aws::InitAPI(options);
    // pyarrow may share the SDK, and have set a logger. The SDK's threads would go on using it after exit destroys it.
    static_cast<void>(std::atexit(Aws::Utils::Logging::ShutdownCRTLogging));
  }

  RangeReply get(const std::string& url, std::uint64_t offset, std::uint64_t count) override {
    auto request = request_for<model::GetObjectRequest>(url);
    request.SetRange(cat("bytes=", offset, "-", offset + count - 1));
    const auto result = send(url, [&](const S3Client& client) {
      auto outcome = client.GetObject(request);
      const bool is_empty = offset == 0 && failed_status(outcome) == range_not_satisfiable;
      return is_empty ? client.GetObject(request_for<model::GetObjectRequest>(url)) : std::move(outcome);
    });
    std::string bytes(std::min<std::uint64_t>(result.GetContentLength(), count), 0);
    if (!result.GetBody().read(bytes.data(), std::ssize(bytes)))
      throw RequestFailure(passing, "The reply was cut off.");
    const std::string& range = result.GetContentRange();
    if (range.empty() && offset > 0) throw RequestFailure(lasting, "The server sends no ranges.");
    const std::uint64_t size =
        range.empty() ? result.GetContentLength() : std::strtoull(&range[range.rfind('/') + 1], nullptr, 10);
    return {{url, size, result.GetLastModified().Seconds(), unquoted(result.GetETag())}, std::move(bytes)};
  }

  ListPage list(const ListRequest& wanted) override {
    model::ListObjectsV2Request request;
    request.SetBucket(bucket_of(wanted.prefix));
    request.SetPrefix(key_in(wanted.prefix));
    request.SetMaxKeys(wanted.limit);
    // XML cannot hold every character of a key.
    request.SetEncodingType(model::EncodingType::url);
    if (!wanted.recursive) request.SetDelimiter("/");
    if (!wanted.after.empty()) request.SetStartAfter(key_in(wanted.after));
    if (!wanted.token.empty()) request.SetContinuationToken(wanted.token);
    const auto result = send(wanted.prefix, [&](const S3Client& client) { return client.ListObjectsV2(request); });

    const bool is_encoded = result.GetEncodingType() == model::EncodingType::url;
    const std::string bucket = cat(scheme, request.GetBucket(), "/");
    const auto url_of = [&](const std::string& key) {
      std::string url = bucket + (is_encoded ? Aws::Utils::StringUtils::URLDecode(key.c_str()) : key);
      if (!url.starts_with(wanted.prefix))
        throw RequestFailure(lasting, "The server lists keys that were not asked for.");
      return url;
    };
    ListPage page{.next = result.GetIsTruncated() ? result.GetNextContinuationToken() : ""};
    if (result.GetIsTruncated() && (page.next.empty() || page.next == wanted.token)) {
      throw RequestFailure(lasting, "The server does not continue its listing.");
    }
    for (const model::Object& object : result.GetContents()) {
      page.objects.push_back({url_of(object.GetKey()), static_cast<std::uint64_t>(object.GetSize()),
                              object.GetLastModified().Seconds(), unquoted(object.GetETag())});
    }
    for (const auto& folder : result.GetCommonPrefixes()) page.folders.push_back(url_of(folder.GetPrefix()));
    return page;
  }

  bool create(const std::string& url, const std::string& bytes) override {
    const auto request = [&] {
      auto put = request_for<model::PutObjectRequest>(url);
      set_body(put, bytes);
      return put;
    };
    bool exists = false;
    send(url, [&](const S3Client& client) -> model::PutObjectOutcome {
      auto outcome = client.PutObject(request().WithIfNoneMatch("*"));
      if (failed_status(outcome) == not_implemented) return client.PutObject(request());
      exists = failed_status(outcome) == precondition_failed;
      if (exists) return model::PutObjectResult();
      return outcome;
    });
    return !exists;
  }

  void remove(const std::string& url) override {
    send(url,
         [&](const S3Client& client) { return client.DeleteObject(request_for<model::DeleteObjectRequest>(url)); });
  }

  Upload begin_upload(const std::string& url) override {
    auto request = request_for<model::CreateMultipartUploadRequest>(url);
    request.SetContentType(url.ends_with(".html") ? "text/html" : "application/octet-stream");
    return {url,
            send(url, [&](const S3Client& client) { return client.CreateMultipartUpload(request); }).GetUploadId()};
  }

  std::vector<Upload> unfinished_uploads(const std::string& url) override {
    const auto request = model::ListMultipartUploadsRequest().WithBucket(bucket_of(url)).WithPrefix(key_in(url));
    const auto result = send(url, [&](const S3Client& client) { return client.ListMultipartUploads(request); });
    std::vector<Upload> uploads;
    for (const model::MultipartUpload& upload : result.GetUploads()) {
      if (upload.GetKey() == key_in(url)) uploads.push_back({url, upload.GetUploadId()});
    }
    return uploads;
  }

  std::string upload_part(const Upload& upload, const std::string& bytes) override {
    auto request = request_for<model::UploadPartRequest>(upload.url);
    request.SetUploadId(upload.id);
    request.SetPartNumber(static_cast<int>(upload.parts.size()) + 1);
    set_body(request, bytes);
    return send(upload.url, [&](const S3Client& client) { return client.UploadPart(request); }).GetETag();
  }

  void finish_upload(const Upload& upload) override {
    model::CompletedMultipartUpload whole;
    int number = 0;
    for (const std::string& etag : upload.parts)
      whole.AddParts(model::CompletedPart().WithPartNumber(++number).WithETag(etag));
    auto request = request_for<model::CompleteMultipartUploadRequest>(upload.url);
    request.SetUploadId(upload.id);
    request.SetMultipartUpload(whole);
    send(upload.url, [&](const S3Client& client) { return client.CompleteMultipartUpload(request); });
  }

  void abort_upload(const Upload& upload) override {
    auto request = request_for<model::AbortMultipartUploadRequest>(upload.url);
    request.SetUploadId(upload.id);
    send(upload.url, [&](const S3Client& client) { return client.AbortMultipartUpload(request); });
  }

 private:
  struct Bucket {
    Connection connection{};
    /// Those of the environment with which it was made. A Python program may change them.
    std::string settings{};
    std::string own_region{};
  };

  static std::string environment_settings() {
    std::string settings;
    for (const char* name : {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_ACCESS_KEY_ID"}) {
      settings += Aws::Environment::GetEnv(name) + '\n';
    }
    return settings;
  }

  Connection connection_to(const std::string& name) {
    const std::string settings = environment_settings();
    const std::lock_guard lock(mutex_);
    Bucket& bucket = buckets_[name];
    if (bucket.settings != settings) bucket = {.settings = settings};
    if (!bucket.connection.client) bucket.connection = connect(bucket.own_region);
    return bucket.connection;
  }

  /// The next request reads the credentials again.
  void disconnect(const std::string& name, const Connection& failed, const std::string& own_region) {
    const std::lock_guard lock(mutex_);
    Bucket& bucket = buckets_[name];
    if (bucket.connection.client != failed.client) return;
    bucket.connection = {};
    if (!own_region.empty()) bucket.own_region = own_region;
  }

  template <class Call>
  auto send(const std::string& url, const Call& call)
      -> std::remove_cvref_t<decltype(call(std::declval<S3Client&>()).GetResult())> {
    const Connection connection = connection_to(bucket_of(url));
    auto outcome = call(*connection.client);
    if (outcome.IsSuccess()) return outcome.GetResultWithOwnership();

    const Aws::S3::S3Error& error = outcome.GetError();
    const auto& headers = error.GetResponseHeaders();
    const auto named = headers.find("x-amz-bucket-region");
    const bool has_moved = named != headers.end() && !named->second.empty() && named->second != connection.region;
    if (has_moved) {
      disconnect(bucket_of(url), connection, named->second);
      throw RequestFailure(passing, "The bucket is in another region. Set AWS_REGION.");
    }
    const RequestFailure failure = failure_of(error, connection);
    const bool lacks_credentials = connection.is_anonymous && failure.kind == forbidden;
    if (lacks_credentials || std::ranges::count(credential_errors, error.GetExceptionName()) > 0) {
      disconnect(bucket_of(url), connection, "");
    }
    throw RequestFailure(failure);
  }

  std::shared_ptr<Aws::Crt::Io::ClientBootstrap> bootstrap_;
  std::mutex mutex_;
  std::map<std::string, Bucket> buckets_;
};

}  // namespace
}  // namespace swaflow::remote

/// For one call. The result is never destroyed.
extern "C" swaflow::remote::S3* swaflow_make_s3() { return new swaflow::remote::AwsS3; }
