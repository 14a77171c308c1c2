#pragma once

#include "bindings.hpp"

// Keeps each AsyncRequest alive while it has a job, and collects, on a Python thread of its own,
// the jobs that no thread is waiting for.
namespace ferrule::python::collector {

/// Comes before any other call in this header.
void register_exit_and_fork_handlers();

void watch(nb::handle request);
void forget(nb::handle request);
/// A job has ended. This alone may be called without the GIL.
void wake();
/// A waiting thread is collecting its own jobs, so the collector can look less often.
void note_help();

}  // namespace ferrule::python::collector
