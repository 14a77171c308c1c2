#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "partition.hpp"
#include "session_log.hpp"

namespace ferrule::ort {

/// Ferrule's side of one session.
///
/// An error in making it or in claiming nodes would not reach the user: ONNX Runtime logs the
/// second, its Python package catches the first, and both go on with the CPU provider. So such an
/// error is kept, a node is claimed, and compiling that node fails with it.
class Provider : public OrtEp {
 public:
  Provider(Ort::ConstSessionOptions session, const OrtLogger* logger);

 private:
  void keep_failure(const auto& action);
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* answer);
  std::vector<Nodes> choose_partitions(Ort::ConstGraph graph);
  /// `context` is for the node that stands for it, if an EPContext model is being written.
  Partition* compile(Ort::ConstGraph graph, Ort::ConstNode fused_node, OrtNode** context);
  void throw_failure() const;

  SessionLog log_;
  Target target_;
  std::exception_ptr failure_;
  bool shares_graph_ = false;
  std::vector<std::unique_ptr<Partition>> partitions_;
};

}  // namespace ferrule::ort
