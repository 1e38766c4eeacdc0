#pragma once

#include <swaflow/datasets/remote/staged_outputs.hpp>
#include <swaflow/pipeline/spec.hpp>

namespace swaflow {

/// Gives a local path to each parameter that is named out, report, predictions or rows and is a URL.
///
///     const StagedOutputs outputs = stage_outputs(spec);
///     spec.build(graph, registry);
///     outputs.run([&] { graph.run(); });
StagedOutputs stage_outputs(GraphSpec& spec);

}  // namespace swaflow
