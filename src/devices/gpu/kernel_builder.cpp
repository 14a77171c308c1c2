#include "devices/gpu/kernel_builder.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "devices/gpu/dialect.hpp"
#include "devices/gpu/workspace.hpp"

namespace ferrule::gpu {
namespace {

// Enough warps to hide a load, and few enough that every device can fit several groups in a unit.
constexpr int64_t kUsualGroupThreads = 256;

// "i0, i1, ", to go before a last parameter.
std::string index_list(const Indexing& indexing) {
  std::string list;
  for (size_t i = 0; i < indexing.size(); ++i) list += fmt::format("i{}_, ", i);
  return list;
}

std::string without_last_comma(std::string list) {
  list.resize(std::max<size_t>(list.size(), 2) - 2);
  return list;
}

std::string offset_of(std::string_view name, const Indexing& indexing) {
  std::string sum = "0";
  for (size_t i = 0; i < indexing.size(); ++i) sum += fmt::format(" + {0}_at{1}(i{1}_)", name, i);
  return sum;
}

// The axes, with those merged that follow on from each other in memory. It has at least one.
View runs_of(const View& view, const Axes& axes) {
  View runs{{1}, {0}};
  for (const int64_t axis : axes) {
    const int64_t length = view.shape[axis], stride = view.strides[axis];
    if (length == 1) continue;
    if (runs.shape.back() != 1 && runs.strides.back() != length * stride) {
      runs.shape.push_back(1);
      runs.strides.push_back(0);
    }
    runs.shape.back() *= length;
    runs.strides.back() = stride;
  }
  return runs;
}

}  // namespace

std::string KernelBuilder::offset_along(const std::string& prefix, const View& view,
                                        const Axes& axes) {
  const View runs = runs_of(view, axes);
  std::string sum, rest = "(u32)(i)";
  for (size_t run = runs.rank(); run-- > 1;) {
    number(fmt::format("{}_length{}", prefix, run), runs.shape[run]);
    number(fmt::format("{}_stride{}", prefix, run), runs.strides[run]);
    sum += fmt::format("(int)({0} % {1}_length{2}) * {1}_stride{2} + ", rest, prefix, run);
    rest = fmt::format("{} / {}_length{}", rest, prefix, run);
  }
  number(prefix + "_stride0", runs.strides[0]);
  return fmt::format("({}(int)({}) * {}_stride0)", sum, rest, prefix);
}

void KernelBuilder::read(std::string_view name, const Operand& operand, const Indexing& indexing) {
  require(std::max(operand.view.reach().size(), operand.view.size()) <
              std::numeric_limits<int32_t>::max(),
          "the shape {} is too large for the GPU, which counts elements in 32 bits",
          operand.shape());
  operands_.push_back(operand);
  pointer_parameters_ += fmt::format("POINTER({}_memory), ", name);
  declarations_ += fmt::format("  GLOBAL {1}* const {0}_data = (GLOBAL {1}*)AT({0}_memory);\n",
                               name, storage_type(operand.type));
  define(fmt::format("{}_type", name), value_type(operand.type));
  for (size_t i = 0; i < indexing.size(); ++i) {
    const std::string share = fmt::format("{}_at{}", name, i);
    define(share + "(i)", offset_along(share, operand.view, indexing[i]));
  }
  define(fmt::format("{}_load(offset)", name),
         from_storage(operand.type, fmt::format("{}_data[offset]", name)));
  define(fmt::format("{}({})", name, without_last_comma(index_list(indexing))),
         fmt::format("{}_load({})", name, offset_of(name, indexing)));
}

void KernelBuilder::write(std::string_view name, const Operand& operand, const Indexing& indexing) {
  read(name, operand, indexing);
  define(fmt::format("{}_set({}value_)", name, index_list(indexing)),
         fmt::format("{}_data[{}] = {}", name, offset_of(name, indexing),
                     to_storage(operand.type, "(value_)")));
}

void KernelBuilder::store(const Task& task, const Operand& result, const Indexing& indexing) {
  const std::string indices = index_list(indexing);
  int reals = 0;
  Names names;
  names.number = [&](float value) {
    std::string name = fmt::format("epilogue_real{}", reals++);
    real(name, value);
    return name;
  };
  std::vector<std::string> leaves;
  for (const Operand& input : task.epilogue_inputs) {
    if (input.weight && input.type == element::f32 && input.view.size() == 1) {
      leaves.push_back(names.number(*input.weight.data<float>()));
      continue;
    }
    const std::string name = fmt::format("epilogue{}", leaves.size());
    read(name, input.with(input.view.broadcast(result.shape())), indexing);
    leaves.push_back(fmt::format("{}({})", name, without_last_comma(indices)));
  }
  names.leaf = [&](size_t input) {
    return input == Expression::kComputed ? "(value_)" : leaves[input];
  };

  std::string statements;
  const std::string value = write_statements(task.epilogue, names, statements);
  if (names.can_fail) check_indices();
  write("result", result, indexing);
  define(fmt::format("store({}value_)", indices),
         fmt::format("do {{ {}result_set({}{}); }} while (0)", statements, indices,
                     fitted(task.epilogue.type, result.type, value)));
}

void KernelBuilder::number(std::string_view name, int64_t value) {
  require(std::in_range<int32_t>(value), "{} is too large for the GPU, which counts in 32 bits",
          value);
  word_parameters_ += fmt::format("const int {}, ", name);
  words_.push_back(static_cast<uint32_t>(value));
}

void KernelBuilder::real(std::string_view name, float value) {
  word_parameters_ += fmt::format("const float {}, ", name);
  words_.push_back(std::bit_cast<uint32_t>(value));
}

void KernelBuilder::define(std::string_view name, std::string_view text) {
  definitions_ += fmt::format("#define {} {}\n", name, text);
}

void KernelBuilder::check_indices() {
  if (std::exchange(can_fail_, true)) return;
  define("FAIL(index, length)", "report(AT(failure), failure_step, index, length)");
  define("POSITION(index, length)", "position_of(AT(failure), failure_step, index, length)");
}

void KernelBuilder::launch(std::string_view body, Extent groups, Extent threads) {
  if (can_fail_) {
    pointer_parameters_ += "POINTER(failure), ";
    number("failure_step", 0);
  }
  const std::string source =
      fmt::format("{}{}\nKERNEL({}, {}, {}) void run({}) {{\n{}{}\n}}\n", kLibrary, definitions_,
                  threads[0], threads[1], threads[2],
                  without_last_comma(pointer_parameters_ + word_parameters_), declarations_, body);
  add_launch(steps_, name_, operands_,
             {target_.compile(source), groups, threads, std::move(words_)}, can_fail_);
}

void KernelBuilder::launch_each(std::string_view body, int64_t count) {
  const int64_t threads = std::min(kUsualGroupThreads, target_.limits.group_threads);
  number("count_", count);
  launch(fmt::format("  const int i = GROUP(0) * {} + THREAD(0);\n  if (i >= count_) return;\n{}",
                     threads, body),
         {ceil_div(count, threads), 1, 1}, {threads, 1, 1});
}

}  // namespace ferrule::gpu
