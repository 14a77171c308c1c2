#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace ferrule {

/// Calls `body` for each task, where the tasks together pass once over so many bytes, on as many of
/// the allowed cores as that is worth. If some throw, so does this, when all are done.
void share_bulk_work(size_t bytes, int64_t tasks, const std::function<void(int64_t task)>& body);

}  // namespace ferrule
