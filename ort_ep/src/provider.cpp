#include "provider.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "claim.hpp"
#include "context.hpp"
#include "ferrule/error.hpp"
#include "ferrule/model_builder.hpp"
#include "report.hpp"

namespace ferrule::ort {
namespace {

/// A dynamic option, whose value is the path of a file to write.
constexpr std::string_view kReportKey = "ep.ferrule.report";

// Sessions share a Core, and so its threads. It needs no place in the order of exit.
const Core& shared_core() {
  static const Core& core = *new Core();
  return core;
}

void check_settings(const Target& target) {
  const Port port("x", element::f32, {1});
  target.query(ModelBuilder{.inputs = {port}, .outputs = {port}}.build());
}

// Gives each shape of reshape_input to an input of the model.
void match_shapes(Ort::ConstGraph graph, std::map<std::string, PartialShape>& shapes) {
  std::map<std::string, PartialShape> declared;
  for (const Ort::ConstValueInfo& input : graph.GetInputs()) {
    if (shapes.contains("")) shapes.emplace(input.GetName(), shapes.at(""));
    if (shapes.contains(input.GetName()))
      declared[input.GetName()] = to_port(input).get_partial_shape();
  }
  shapes.erase("");
  for (const auto& [name, shape] : shapes) {
    if (!declared.contains(name)) {
      throw Error(fmt::format("the option reshape_input: the model has no input '{}'", name));
    }
    // ONNX Runtime checks each run's inputs against the model's own shapes.
    const auto can_agree = [](const Dimension& own, const Dimension& given) {
      return own.is_dynamic() || given.accepts(own.get_length());
    };
    const PartialShape& own = declared.at(name);
    if (own.has_rank() && !std::ranges::equal(own, shape, can_agree)) {
      throw Error(fmt::format(
          "the option reshape_input: '{}' cannot be {}, since ONNX Runtime keeps it to {}", name,
          shape.to_string(), own.to_string()));
    }
  }
}

std::vector<Nodes> any_free_node(Ort::ConstGraph graph) {
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    if (node.GetEpName().empty()) return {{node}};
  }
  return {};
}

}  // namespace

void Provider::keep_failure(const auto& action) try {
  if (!failure_) action();
} catch (const std::exception&) {
  failure_ = std::current_exception();
}

void Provider::throw_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

Provider::Provider(Ort::ConstSessionOptions session, const OrtLogger* logger)
    : OrtEp{.ort_version_supported = kOldestRelease},
      log_(logger),
      target_{shared_core().with_log_sink(log_.sink())} {
  keep_failure([&] {
    target_.options = read_options(session);
    check_settings(target_);
    for (const std::string& warning : target_.options.warnings) {
      log_.write(ORT_LOGGING_LEVEL_WARNING, warning);
    }
  });

  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* answer) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), answer); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** partitions, OrtNode** contexts) noexcept {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) {
        partitions[i] = static_cast<Provider*>(self)->compile(
            Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused_nodes[i]), contexts + i);
      }
    });
  };
  // They go with the provider, which is released next.
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) noexcept {};
  // For a graph that had no node to claim.
  OnRunStart = [](OrtEp* self, const OrtRunOptions*) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->throw_failure(); });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->log_.flush(); });
  };
  // Every provider of the session is given every key.
  SetDynamicOptions = [](OrtEp* self, const char* const* keys, const char* const* values,
                         size_t count) noexcept {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) {
        if (keys[i] == kReportKey)
          write_report(static_cast<Provider*>(self)->partitions_, values[i]);
      }
    });
  };
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* answer) {
  std::vector<Nodes> groups;
  keep_failure([&] { groups = choose_partitions(graph); });
  if (failure_) groups = any_free_node(graph);
  for (const Nodes& group : groups) {
    // An export takes each of its inputs, even one that ONNX Runtime has since folded.
    const OrtNodeFusionOptions fusion{kOldestRelease,
                                      /*drop_constant_initializers=*/!is_context(group.front())};
    const std::vector<const OrtNode*> nodes(group.begin(), group.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(answer, nodes.data(),
                                                                        nodes.size(), &fusion));
  }
}

std::vector<Nodes> Provider::choose_partitions(Ort::ConstGraph graph) {
  if (host_release < kReleaseWithPartitionsInSubgraphs && !partitions_.empty()) return {};
  if (graph.GetNodes().empty()) return {};
  if (!is_subgraph(graph)) match_shapes(graph, target_.options.shapes);
  Claim claim = make_claim(graph, target_);
  for (const auto& [node, reason] : claim.refusals) {
    log_.write(ORT_LOGGING_LEVEL_INFO, fmt::format("Left {} {:?} to ONNX Runtime: {}.",
                                                   node.GetOperatorType(), node.GetName(), reason));
  }
  shares_graph_ = !claim.refusals.empty();
  if (shares_graph_ && !host_can_split_models) {
    log_.write(ORT_LOGGING_LEVEL_WARNING,
               "Ferrule cannot run all of this model, so it runs none: sharing a model needs ONNX "
               "Runtime 1.23.1.");
    return {};
  }
  return std::move(claim.partitions);
}

Partition* Provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused_node, OrtNode** context) {
  throw_failure();
  if (shares_graph_ && std::exchange(target_.options.host_threads_spin, false)) {
    log_.write(
        ORT_LOGGING_LEVEL_WARNING,
        "ONNX Runtime runs a part of this model, and its idle threads spin on the cores that "
        "Ferrule needs. Set session.intra_op.allow_spinning to 0.");
  }
  Piece piece{graph, graph.GetNodes(), fused_node.GetInputs(), fused_node.GetOutputs()};
  CompiledModel compiled;
  if (const Ort::ConstNode node = piece.nodes.front(); is_context(node)) {
    piece.inputs = values_read_by(node);
    piece.outputs = values_made_by(node);
    compiled = load_context(piece, target_);
  } else {
    // ONNX Runtime frees its weights once they are all compiled.
    compiled = target_.compile(import_model(piece, target_.options, Ownership::copied));
  }
  if (const ContextOptions& options = target_.options.context; options.is_written) {
    *context =
        write_context(compiled, piece, fused_node.GetName(), partitions_.size(), options).release();
  }
  partitions_.push_back(std::make_unique<Partition>(compiled, Wiring(piece, fused_node), target_));
  log_.flush();
  return partitions_.back().get();
}

}  // namespace ferrule::ort
