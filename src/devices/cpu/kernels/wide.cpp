// Products in the types that models seldom multiply, and that so get no packing.
#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

constexpr int kWideRows = 4;

// The compiler's own vectors, since Highway 1.0.3 does not multiply integers of 64 bits.
template <class T, int kBytes>
using Pack [[gnu::vector_size(kBytes)]] = T;

// Does as many strips of `kPacks` packs as there is room for, and returns the column after them.
template <class T, int kBytes, int kPacks>
int64_t multiply_strips(const WideProduct& p, int64_t column) {
  constexpr int64_t lanes = kBytes / sizeof(T), width = kPacks * lanes;
  const auto [rows, columns] = p.extent;
  for (; column + width <= columns; column += width) {
    for (int64_t first = 0; first < rows; first += kWideRows) {
      const auto row = [&](int i) FERRULE_INLINE { return std::min(first + i, rows - 1); };
      Pack<T, kBytes> sums[kWideRows][kPacks]{};
      const T* right = static_cast<const T*>(p.right) + column;
      for (int64_t k = 0; k < p.depth; ++k, right += columns) {
        FERRULE_UNROLL for (int j = 0; j < kPacks; ++j) {
          Pack<T, kBytes> factors;
          std::memcpy(&factors, right + j * lanes, kBytes);
          FERRULE_UNROLL for (int i = 0; i < kWideRows; ++i) {
            sums[i][j] += static_cast<const T*>(p.left)[row(i) * p.depth + k] * factors;
          }
        }
      }
      FERRULE_UNROLL for (int i = 0; i < kWideRows; ++i) {
        FERRULE_UNROLL for (int j = 0; j < kPacks; ++j) {
          const Pack<T, kBytes> sum = sums[i][j];
          std::memcpy(static_cast<T*>(p.output) + row(i) * columns + column + j * lanes, &sum,
                      kBytes);
        }
      }
    }
  }
  return column;
}

template <class T>
void multiply_as(const WideProduct& product) {
  constexpr int vector_bytes = kLanes * kFloatBytes;
  int64_t column = multiply_strips<T, vector_bytes, kTileVectors>(product, 0);
  column = multiply_strips<T, vector_bytes, 1>(product, column);
  multiply_strips<T, sizeof(T), 1>(product, column);
}

}  // namespace

void SimdKernels::multiply_wide(const WideProduct& product) const {
  if (product.type == element::f64) return multiply_as<double>(product);
  // Signed products wrap to the same bits.
  element::size_of(product.type) == 4 ? multiply_as<uint32_t>(product)
                                      : multiply_as<uint64_t>(product);
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
