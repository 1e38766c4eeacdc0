#include <swaflow/pipeline/detail/open.hpp>

#include <ranges>

#include <swaflow/core/stop_scope.hpp>

namespace swaflow {
namespace {

void declare(Stage& stage) {
  for (const Edge* edge : stage.outputs) stage.downstream.merge(edge->to->declared);
  stage.declared = stage.downstream;
  stage.node->declare(stage.declared);
}

void inherit_metadata(Stage& stage) {
  Metadata& metadata = stage.metadata;
  for (const Edge& edge : stage.inputs) {
    metadata.merge(edge.from->metadata);
    metadata.expected_samples += edge.from->metadata.expected_samples;
  }
  if (stage.inputs.size() > 1) metadata.in_source_order = false;
  if (stage.inputs.size() != 1) return;
  const Metadata& input = stage.inputs.front().from->metadata;
  metadata.in_source_order = input.in_source_order && stage.behaviour.state == NodeState::none;
  metadata.steps = input.steps;
}

/// A node may learn from its model or its data that it should work on several threads of its own.
void add_own_threads(Stage& stage, const Execution& opened) {
  const Execution& before = stage.execution;
  if (!opened.parallel || opened.own_threads == 0 || (before.parallel && before.own_threads > 0)) return;
  const bool was_limited = before.parallel && stage.concurrency < stage.options.threads;
  if (!was_limited) stage.concurrency = opened.own_threads;
  stage.execution = opened;
}

void open(Stage& stage) {
  inherit_metadata(stage);
  stage.node->open();
  const Execution opened = stage.node->execution();
  if (opened.one_to_one) stage.behaviour.one_to_one = true;
  add_own_threads(stage, opened);
  if (stage.outputs.size() > 1) stage.metadata.sliceable = false;
  if (stage.inputs.size() != 1) return;
  if (stage.behaviour.one_to_one) stage.metadata.count = stage.inputs.front().from->metadata.count;
  stage.metadata.steps.push_back({stage.kind, stage.name, stage.settings, stage.behaviour});
}

ReadRequest& request_on(const Edge& edge) {
  const auto input = std::ranges::find_if(edge.to->inputs, [&](const Edge& other) { return &other == &edge; });
  return edge.to->requests.at(input - edge.to->inputs.begin());
}

/// The epochs that any of several readers wants. Each reader's edge drops the rest.
ReadRequest epochs_for_all(const std::vector<const Edge*>& outputs) {
  ReadRequest all{.first_epoch = outputs.empty() ? 0 : std::numeric_limits<int>::max()};
  for (const Edge* edge : outputs) {
    const ReadRequest& request = request_on(*edge);
    all.first_epoch = std::min(all.first_epoch, request.first_epoch);
    all.end_epoch = std::max(all.end_epoch, request.end_epoch);
  }
  return all;
}

/// The part of `output` that the node's inputs can grant without changing the node's results.
ReadRequest pass_upstream(const Stage& stage, ReadRequest& output) {
  ReadRequest input{.end_epoch = output.end_epoch};
  if (stage.behaviour.state != NodeState::run) input.first_epoch = output.first_epoch;
  if (stage.behaviour.state != NodeState::none) return input;
  // A position is counted once, so `keep` moves. Items that are skipped before it would shift the positions.
  if (stage.behaviour.one_to_one && stage.requests.size() == 1) input.keep = std::exchange(output.keep, {});
  if (!output.keep) input.skip = output.skip;
  return input;
}

void plan(Stage& stage) {
  ReadRequest shared = epochs_for_all(stage.outputs);
  ReadRequest& output = stage.outputs.size() == 1 ? request_on(*stage.outputs.front()) : shared;
  stage.requests.resize(stage.fetches() ? 1 : stage.inputs.size());
  if (!stage.requests.empty()) std::ranges::fill(stage.requests, pass_upstream(stage, output));
  stage.node->plan(output, stage.requests);
}

void run_pass(auto&& stages, void (*pass)(Stage&)) {
  for (Stage& stage : stages) {
    const StopScope scope(stage.stop.get_token());
    try {
      pass(stage);
    } catch (const WaitStopped&) {
      throw;
    } catch (const Error&) {
      // A built-in graph's nodes mean nothing to the person who typed a command.
      if (stage.where.empty()) throw;
      stage.rethrow_with_place(nullptr);
    } catch (...) {
      stage.rethrow_with_place(nullptr);
    }
  }
}

}  // namespace

void open_stages(std::deque<Stage>& stages) {
  run_pass(std::views::reverse(stages), declare);
  run_pass(stages, open);
  run_pass(std::views::reverse(stages), plan);
}

}  // namespace swaflow
