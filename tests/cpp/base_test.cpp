#include <numeric>
#include <thread>

#include "base/recycler.hpp"
#include "base/strided_copy.hpp"
#include "base/system/memory.hpp"
#include "base/system/thread_pool.hpp"
#include "base/tensor_access.hpp"
#include "dice.hpp"
#include "errors.hpp"
#include "ferrule/printable.hpp"

namespace ferrule::testing {
namespace {

// The offsets of a view's elements in row-major order, the slow and obvious way.
std::vector<int64_t> offsets_of(const View& view) {
  std::vector<int64_t> offsets;
  for (int64_t index = 0; index < view.size(); ++index) {
    int64_t offset = view.offset, rest = index;
    for (size_t axis = view.rank(); axis-- > 0; rest /= view.shape[axis])
      offset += rest % view.shape[axis] * view.strides[axis];
    offsets.push_back(offset);
  }
  return offsets;
}

// Within a buffer of `size` elements: transposed, and on some axes cut, reversed or thinned.
View any_view(Dice& dice, const Shape& shape, int64_t& size) {
  Shape steps(shape.size()), whole = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    steps[axis] = dice.pick({1, 1, 1, 1, 2, -1});
    whole[axis] = shape[axis] * std::abs(steps[axis]) + (dice.one_in(4) ? 1 : 0);
  }
  View view = View::dense(whole, dice.permutation(shape.size()));
  size = view.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    view = view.sliced(axis, steps[axis] < 0 ? whole[axis] - 1 : 0, shape[axis], steps[axis]);
  }
  return view;
}

TEST(View, ReshapesToTheSameElementsOrDeclines) {
  Dice dice(0);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    int64_t size = 0;
    const View view = any_view(dice, dice.shape(dice.between(0, 4), 4), size);
    Shape target(dice.between(1, 4), 1);
    for (int64_t rest = view.size(); rest > 1;) {
      const int64_t prime = rest % 2 == 0 ? 2 : 3;
      target[dice.between(0, std::ssize(target) - 1)] *= prime;
      rest /= prime;
    }
    const std::optional<View> reshaped = view.reshaped(target);
    ASSERT_TRUE(reshaped || !view.is_dense());
    if (!reshaped) continue;
    ASSERT_EQ(offsets_of(*reshaped), offsets_of(view));
    ++accepted;
  }
  EXPECT_GT(accepted, 500);
}

template <class T>
void check_copies() {
  Dice dice(0);
  for (int round = 0; round < 300; ++round) {
    Shape shape = dice.shape(dice.between(0, 3), 21);
    if (round % 2 == 0) shape = {dice.between(1, 5), dice.between(1, dice.pick({12, 3000}))};
    int64_t source_size = 0, destination_size = 0;
    const View from = any_view(dice, shape, source_size),
               to = any_view(dice, shape, destination_size);
    std::vector<T> source(source_size), expected(destination_size), actual(destination_size);
    std::iota(source.begin(), source.end(), 1);
    const std::vector<int64_t> read = offsets_of(from), written = offsets_of(to);
    for (size_t i = 0; i < read.size(); ++i) expected[written[i]] = source[read[i]];

    const StridedCopy copy(element::from<T>(), from, to);
    for (int part = 0; part < 3; ++part)
      copy.run(source.data(), actual.data(), even_part(copy.pieces(), 3, part));
    ASSERT_EQ(actual, expected);
  }
}

TEST(View, ReachesFromItsLowestElementToItsHighest) {
  Dice dice(1);
  for (int round = 0; round < 200; ++round) {
    int64_t size = 0;
    const View view = any_view(dice, dice.shape(dice.between(0, 4), 4), size);
    const auto [lowest, highest] = std::ranges::minmax(offsets_of(view));
    EXPECT_EQ(view.offset + view.reach().begin, lowest);
    EXPECT_EQ(view.offset + view.reach().end, highest + 1);
  }
  EXPECT_EQ(View::dense({3, 0, 2}).reach().size(), 0);
}

TEST(View, StaysInPlaceIfItIsEmpty) {
  EXPECT_EQ(View::dense({0, 5}).sliced(1, 3, 2).offset, 0);
  const Tensor empty(element::f32, {0, 5});
  EXPECT_EQ(Tensor(empty, Shape{0, 3}, Shape{0, 5}).data(), empty.data());
}

TEST(StridedCopy, CopiesBetweenAnyViewsInPieces) {
  check_copies<uint8_t>();
  check_copies<uint32_t>();
  check_copies<uint64_t>();
}

TEST(Tensor, KeepsItsBytesWithinItsCapacity) {
  Tensor tensor = make_tensor<float>({4}, {1, 2, 3, 4});
  const void* place = tensor.data();
  tensor.set_shape({1});
  tensor.set_shape({2, 2});
  EXPECT_EQ(tensor.data(), place);
  EXPECT_EQ(tensor.data<float>()[1], 2);
}

TEST(Tensor, RefusesWhatItCannotHold) {
  std::array<float, 4> buffer{};
  Tensor borrowed(element::f32, {4}, buffer.data());
  EXPECT_ERROR(borrowed.set_shape({5}), "needs 20 bytes");
  EXPECT_ERROR(borrowed.data<int32_t>(), "holds f32, not i32");
  EXPECT_ERROR(Tensor(element::f32, Shape{-1}), "negative length");
  EXPECT_ERROR(Tensor(element::f32, Shape(3, int64_t{1} << 30)), "too large");
  EXPECT_ERROR(Tensor(element::f32, {2}, buffer.data(), {6}), "whole elements");
}

TEST(Tensor, CopiesOntoItsOwnMemory) {
  std::array<int32_t, 4> buffer{1, 2, 3, 4};
  Tensor(element::i32, {2, 2}, buffer.data(), {4, 8})
      .copy_to({element::i32, {2, 2}, buffer.data()});
  EXPECT_EQ(buffer, (std::array{1, 3, 2, 4}));
}

TEST(Convert, SaturatesAndRoundsToEven) {
  EXPECT_EQ(to_vector<int8_t>(make_tensor<float>({4}, {300, -300, -1.9F, NAN})),
            (std::vector<int8_t>{127, -128, -1, 0}));
  const Tensor halves = convert(make_tensor<float>({2}, {257, 259}), element::bf16);
  EXPECT_EQ(to_vector<float>(halves), (std::vector<float>{256, 260}));
}

TEST(ThreadPool, RunsEachTaskOnceForSeveralCallers) {
  ThreadPool pool{ThreadPool::Seats(4)};
  const auto call = [&](uint32_t seed) {
    Dice dice(seed);
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> runs(dice.between(0, 40));
      std::array<std::atomic<bool>, 5> is_busy{};
      Team(pool).for_each(std::ssize(runs), [&](int64_t task, int thread) {
        runs[task] += is_busy.at(thread).exchange(true) ? 100 : 1;
        is_busy[thread] = false;
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  };
  const std::jthread other(call, 1);
  call(2);
}

TEST(SmallVector, DoesWhatAVectorDoesOnEitherSideOfItsCapacity) {
  Dice dice(0);
  Shape small;
  std::vector<int64_t> plain;
  for (int64_t turn = 0; turn < 2000; ++turn) {
    const int64_t place = dice.between(0, std::ssize(plain)), count = dice.between(0, 12);
    const int64_t move = dice.between(0, 3);
    const auto change = [&](auto& list) {
      if (move == 0) list.resize(count, turn);
      if (move == 1) list.insert(list.begin() + place, {turn, -turn});
      if (move == 2) list.erase(list.begin() + place / 2, list.begin() + place);
      if (move == 3) list.push_back(list.empty() ? turn : list.front());
    };
    change(small);
    change(plain);
    ASSERT_EQ(std::vector<int64_t>(Shape(small)), plain);
  }
}

TEST(SmallVector, CopiesMovesAndDestroysEachElementOnce) {
  using List = SmallVector<std::shared_ptr<int>, 2>;
  const auto element = std::make_shared<int>();
  for (const int before : {0, 2, 5}) {
    for (const int count : {0, 1, 2, 3}) {
      const List source(count, element);
      List copied(before, element), moved(before, element);
      copied = source;
      moved = List(source);
      EXPECT_EQ(copied, source);
      EXPECT_EQ(moved, source);
      EXPECT_EQ(element.use_count(), 1 + 3 * count);
    }
  }
  EXPECT_EQ(element.use_count(), 1);
}

TEST(Printable, SpellsWhatCouldSteerATerminalAndLeavesOtherText) {
  const std::string name = "é\\结\n\x1b\xc2\x85\x85\xed\xa0\x80\xc0\xaf\xe7";
  EXPECT_EQ(printable(name), R"(é\结\n\x1b\u0085\x85\xed\xa0\x80\xc0\xaf\xe7)");
  EXPECT_EQ(printable(printable(name)), printable(name));
  EXPECT_EQ(escaped("a\\n\n"), R"(a\\n\n)");
  EXPECT_EQ(as_utf8("结\n"), "结\n");
  EXPECT_EQ(as_utf8("\xff\n"), R"(\xff\n)");
}

TEST(ShapeText, MayHaveSpacesRoundLengthsButNotWithinThem) {
  EXPECT_EQ(PartialShape(std::string(" [ 1 , 2 .. 4 ]\n")).to_string(), "[1,2..4]");
  EXPECT_THROW(PartialShape(std::string("[1 3]")), Error);
}

TEST(Recycler, KeepsNoMoreThanARoundTookAndNothingThatIsInUse) {
  constexpr size_t size = 1 << 20;
  const auto marked = [](std::shared_ptr<std::byte> block, int mark) {
    std::fill_n(block.get(), size, std::byte(mark));
    return block;
  };
  std::optional<Recycler> recycler(std::in_place);
  auto first = marked(recycler->take(size), 1);
  recycler->end_round();
  auto second = marked(recycler->take(size), 2);
  recycler->end_round();
  EXPECT_EQ(*first, std::byte{1});

  const std::byte* const address = first.get();
  first.reset();
  second.reset();  // there is room only for the first
  const auto held = marked(allocate(size), 3), again = recycler->take(size - 100);
  EXPECT_EQ(again.get(), address);
  recycler.reset();
  EXPECT_EQ(*again, std::byte{1});
}

}  // namespace
}  // namespace ferrule::testing
