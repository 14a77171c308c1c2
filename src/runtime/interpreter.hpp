#pragma once

#include "graph/tracer.hpp"
#include "runtime/program.hpp"

namespace ferrule {

/// The program for a model that is not one graph. It runs the script's stages on the device that
/// compiled `program` from the opening's graph, and does the instructions between them itself.
std::unique_ptr<Program> interpret(Script script, const std::vector<Port>& inputs,
                                   const Trace& opening, std::unique_ptr<Program> program);

}  // namespace ferrule
