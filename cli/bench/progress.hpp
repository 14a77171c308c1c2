#pragma once

#include <functional>
#include <thread>

namespace ferrule::cli {

/// If standard error is a terminal, draws a bar there until the thread is destroyed, which erases
/// it. `fraction_done` is called on that thread.
[[nodiscard]] std::jthread show_progress(std::function<double()> fraction_done);

}  // namespace ferrule::cli
