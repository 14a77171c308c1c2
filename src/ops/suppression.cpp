#include "ops/suppression.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/checkpoints.hpp"
#include "ops/elementwise.hpp"

namespace ferrule::ops {
namespace {

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  static Box between(const float* corners) {
    return {std::min(corners[0], corners[2]), std::min(corners[1], corners[3]),
            std::max(corners[0], corners[2]), std::max(corners[1], corners[3])};
  }
  float area() const { return (bottom - top) * (right - left); }
};

// Boxes stored so that one is compared with a group of them in vector registers.
class TakenBoxes {
 public:
  int64_t count() const { return count_; }

  void add(const Box& box) {
    const int64_t i = count_++ % kGroupSize;
    Group& group = i == 0 ? groups_.emplace_back() : groups_.back();
    group.top[i] = box.top;
    group.left[i] = box.left;
    group.bottom[i] = box.bottom;
    group.right[i] = box.right;
    group.area[i] = box.area();
  }

  bool overlap(const Box box, float limit) const {
    const float area = box.area();
    for (const Group& group : groups_) {
      int overlaps = 0;
#pragma GCC unroll 1  // once unrolled, it is no longer vectorised
      for (int64_t i = 0; i < kGroupSize; ++i) {
        const Box other{group.top[i], group.left[i], group.bottom[i], group.right[i]};
        const float height = std::min(box.bottom, other.bottom) - std::max(box.top, other.top);
        const float width = std::min(box.right, other.right) - std::max(box.left, other.left);
        const float shared = height * width;
        overlaps += static_cast<int>(height > 0) & static_cast<int>(width > 0) &
                    static_cast<int>(shared / (area + group.area[i] - shared) > limit);
      }
      if (overlaps > 0) return true;
    }
    return false;
  }

 private:
  static constexpr int64_t kGroupSize = 16;
  /// Unused places hold empty boxes, which overlap nothing.
  struct Group {
    std::array<float, kGroupSize> top{}, left{}, bottom{}, right{}, area{};
  };

  std::vector<Group> groups_;
  int64_t count_ = 0;
};

struct Candidate {
  float score;
  int64_t box;

  /// Of equal scores, the earlier box is the better.
  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && box > other.box);
  }
};

// Most scores are usually too low, so a vectorised count first rules out whole runs of them.
void list_candidates(std::span<const float> scores, float least, std::vector<Candidate>& found) {
  constexpr int64_t run = 64;
  const auto is_enough = [least](float score) { return score >= least; };
  found.clear();
  for (int64_t first = 0; first < std::ssize(scores); first += run) {
    const int64_t end = std::min(first + run, std::ssize(scores));
    int count = 0;
    for (int64_t box = first; box < end; ++box) count += is_enough(scores[box]) ? 1 : 0;
    for (int64_t box = first; count > 0; ++box) {
      if (!is_enough(scores[box])) continue;
      found.push_back({scores[box], box});
      --count;
    }
  }
}

}  // namespace

std::vector<ValueInfo> NonMaxSuppression::infer(Inputs inputs) const {
  const Dims &boxes = inputs[0].shape, &scores = inputs[1].shape;
  require(boxes.size() == 3 && scores.size() == 3 && may_equal(boxes[0], scores[0]) &&
              may_equal(boxes[1], scores[2]) && may_equal(boxes[2], 4),
          "the boxes {} do not suit the scores {}", boxes, scores);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const element::Type type = i == 2 ? element::i64 : element::f32;
    require(inputs[i].type == type, "input {} must be {}, not {}", i, type, inputs[i].type);
  }
  return {{element::i64, {product(scores), 3}}, {element::i64, {1}}};
}

void NonMaxSuppression::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &boxes = inputs[0], &scores = inputs[1];
  const int64_t classes = scores.shape[1], count = scores.shape[2];
  const int64_t most = *inputs[2].data<int64_t>();
  const float overlap_limit = *inputs[3].data<float>();
  require(overlap_limit >= 0 && overlap_limit <= 1, "the iou_threshold {} is not within [0, 1]",
          overlap_limit);
  const float least =
      inputs.size() > 4 ? std::nextafter(*inputs[4].data<float>(), kInfinity) : -kInfinity;

  auto* const rows = outputs[0].data<std::array<int64_t, 3>>();
  int64_t filled = 0;
  std::vector<Candidate> heap;
  Checkpoints checkpoints;
  for (int64_t list = 0; list < scores.size(0, 2); ++list) {
    const auto [image, label] = std::div(list, classes);
    list_candidates(std::span(scores.data<float>() + list * count, count), least, heap);
    // Few of the candidates may be needed, so they are not sorted.
    std::make_heap(heap.begin(), heap.end());
    for (TakenBoxes taken; !heap.empty() && taken.count() < most; heap.pop_back()) {
      checkpoints.before(1 + taken.count());
      std::pop_heap(heap.begin(), heap.end());
      const Box box = Box::between(boxes.data<float>() + (image * count + heap.back().box) * 4);
      if (taken.overlap(box, overlap_limit)) continue;
      taken.add(box);
      rows[filled++] = {image, label, heap.back().box};
    }
  }
  *outputs[1].data<int64_t>() = filled;
}

}  // namespace ferrule::ops
