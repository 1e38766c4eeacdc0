#include <swaflow/core/launcher.hpp>

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <regex>

#include <swaflow/core/error.hpp>

namespace swaflow {
namespace {

constexpr int most_ranks = 1'000'000;

std::string text_of(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool is_set(const char* name) { return !text_of(name).empty(); }

template <class Number>
Number number_of(const char* name, Number least, Number most, std::optional<Number> fallback = {}) {
  const std::string text = text_of(name);
  if (text.empty() && fallback) return *fallback;
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= least && value <= most) return value;
  throw Error("the launcher's variable ", name, text.empty() ? " is not set" : cat(" cannot be '", text, "'"),
              ". Expected: whole number, from ", least, " to ", most, ".");
}

int visible_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/// WORLD_SIZE alone means nothing: job scripts often export it, and leave the rank to srun.
bool by_torchrun() { return is_set("WORLD_SIZE") && is_set("RANK"); }
bool by_srun() { return is_set("SLURM_STEP_NUM_TASKS") && !by_torchrun(); }

/// Slurm writes 2, 2, 2 and 1 tasks as "2(x3),1".
int tasks_on_this_node() {
  const std::string list = text_of("SLURM_STEP_TASKS_PER_NODE");
  const std::regex run(R"((\d{1,6})(?:\(x(\d{1,6})\))?)");
  int node = number_of<int>("SLURM_NODEID", 0, most_ranks, 0);
  for (std::sregex_iterator match(list.begin(), list.end(), run), end; match != end; ++match) {
    node -= (*match)[2].matched ? std::stoi((*match)[2]) : 1;
    if (node < 0) return std::stoi((*match)[1]);
  }
  return 1;
}

/// "gpu01" of "gpu[01-04,07],x".
std::string first_node() {
  const std::string list = text_of("SLURM_STEP_NODELIST");
  const std::string firsts = std::regex_replace(list, std::regex(R"(\[(\d+)[-,\d]*\])"), "$1");
  std::string node = firsts.substr(0, firsts.find(','));
  if (!node.empty() && node.find_first_of("[]") == std::string::npos) return node;
  throw Error("cannot find the first node in SLURM_STEP_NODELIST, which is '", list, "'. Set MASTER_ADDR.");
}

/// Below the ports that Linux gives to outgoing connections. Neighbouring jobs and steps get different ones.
int port_of_step() {
  const auto id = [](const char* name) { return number_of<std::uint64_t>(name, 0, UINT32_MAX, 0); };
  return static_cast<int>(20000 + (id("SLURM_JOB_ID") * 31 + id("SLURM_STEP_ID")) % 12000);
}

}  // namespace

std::optional<Launch> launch() {
  const bool srun = by_srun();
  if (!srun && !by_torchrun()) return std::nullopt;
  Launch place;
  place.size = number_of<int>(srun ? "SLURM_STEP_NUM_TASKS" : "WORLD_SIZE", 1, most_ranks);
  place.rank = number_of<int>(srun ? "SLURM_PROCID" : "RANK", 0, place.size - 1);
  place.local_rank = number_of<int>(srun ? "SLURM_LOCALID" : "LOCAL_RANK", 0, most_ranks, 0);
  place.local_size = std::max(place.local_rank + 1,
                              srun ? tasks_on_this_node() : number_of<int>("LOCAL_WORLD_SIZE", 1, most_ranks, 1));

  // srun may or may not have bound the task to its share already.
  const int visible = visible_cores();
  int share = (srun ? number_of<int>("SLURM_CPUS_ON_NODE", 1, INT32_MAX, visible) : visible) / place.local_size;
  if (srun) share = number_of<int>("SLURM_CPUS_PER_TASK", 1, INT32_MAX, share);
  place.cores = std::clamp(share, 1, visible);
  return place;
}

bool may_be_restarted() { return number_of<int>("TORCHELASTIC_MAX_RESTARTS", 0, INT32_MAX, 0) > 0; }
bool was_requeued() { return number_of<int>("SLURM_RESTART_COUNT", 0, INT32_MAX, 0) > 0; }

MeetingPoint meeting_point() {
  const bool srun = by_srun();
  MeetingPoint point;
  point.host = srun && !is_set("MASTER_ADDR") ? first_node() : text_of("MASTER_ADDR");
  if (point.host.empty()) throw Error("the launcher's variable MASTER_ADDR is not set. Expected: rank 0's address.");
  point.port = srun && !is_set("MASTER_PORT") ? port_of_step() : number_of<int>("MASTER_PORT", 1, 65535);
  point.hosted = !srun && text_of("TORCHELASTIC_USE_AGENT_STORE") == "True";
  point.job = srun ? cat(text_of("SLURM_JOB_ID"), ".", text_of("SLURM_STEP_ID")) : text_of("TORCHELASTIC_RUN_ID");
  return point;
}

}  // namespace swaflow
