#pragma once

#include "devices/hetero/splitter.hpp"

namespace ferrule::hetero {

/// Runs the parts one after another on the call's thread. Each part holds a stream of its own
/// device only while it runs, so calls on several of this program's streams overlap.
std::unique_ptr<Program> make_program(std::shared_ptr<Splitter> splitter, Pipeline pipeline);

}  // namespace ferrule::hetero
