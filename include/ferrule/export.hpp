#pragma once

/// Marks what the shared library exports. Everything else is hidden.
#define FERRULE_API __attribute__((visibility("default")))
