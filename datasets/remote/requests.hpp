#pragma once

#include <functional>
#include <type_traits>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/remote/protocols.hpp>

// Requests with retries. A fault of one address is a BadItem whose text starts as a local file's would. A fault that
// may pass is retried for SWAFLOW_RETRY_SECONDS, and is then an Error. A StopScope ends the waiting.
namespace swaflow::remote {

/// How many requests are sent at once, where many are needed.
inline constexpr std::size_t requests_in_flight = 32;

/// Loads its module. An Error in a build without it.
S3& s3();

/// A stop may abandon `attempt` while it runs, so it must own all that it uses.
void retry(const std::string& url, const std::function<void()>& attempt);

/// The same, for an attempt with a result.
template <class Attempt>
auto with_retries(const std::string& url, Attempt attempt) {
  const auto result = std::make_shared<std::invoke_result_t<Attempt>>();
  retry(url, [result, attempt = std::move(attempt)] { *result = attempt(); });
  return std::move(*result);
}

/// As `http_get`, for any URL.
RangeReply get_range(const std::string& url, std::uint64_t offset, std::uint64_t count,
                     std::uint64_t max_size = any_size);
ListPage list_page(const ListRequest& request);
/// Every page, as one.
ListPage list_all(ListRequest request);

/// Whether the fault is that there is no such object.
bool is_missing(const BadItem& fault);
BadItem missing_object();

/// Calls `work` with each number below `count`, on threads of its own. After a failure no more calls begin.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work,
                 std::size_t threads = requests_in_flight);

/// A number from the environment, 0 or more.
double number_variable(const char* name, double fallback);

}  // namespace swaflow::remote
