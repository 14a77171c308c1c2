#include "mutation.hpp"

#include <array>
#include <cstdlib>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace ferrule::fuzz {
namespace {

using Pieces = std::vector<std::string_view>;

Pieces numbers_in(std::string_view text) {
  constexpr std::string_view digits = "-0123456789";
  Pieces numbers;
  for (size_t at = 0; (at = text.find_first_of(digits, at)) != std::string_view::npos;)
    at += numbers.emplace_back(text.substr(at, text.find_first_not_of(digits, at) - at)).size();
  return numbers;
}

Pieces pieces_of(std::string_view text, char separator) {
  Pieces pieces;
  while (!text.empty()) pieces.push_back(take_part(text, separator));
  return pieces;
}

}  // namespace

uint64_t telling_integer(uint64_t old, std::mt19937& random) {
  constexpr std::array exponents{7, 15, 20, 24, 30, 31, 32, 40, 47, 62, 63};
  const uint64_t power = uint64_t{1} << exponents[random() % exponents.size()];
  const std::array<uint64_t, 12> choices{0,         1,     -uint64_t{1}, old + 1,       old - 1,
                                         old * 2,   -old,  random() % 9, random() % 70, power,
                                         power - 1, -power};
  return choices[random() % choices.size()];
}

std::string mutate_bytes(std::string_view bytes) {
  std::string mutant(bytes);
  mutant.resize(bytes.size() + 32);
  mutant.resize(
      LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(mutant.data()), bytes.size(), mutant.size()));
  return mutant;
}

std::string mutate_text(std::string_view text, uint32_t seed) {
  enum Change : uint8_t { kLine, kWord, kLetters, kAnything, kNumber };
  std::mt19937 random(seed);
  const auto change = static_cast<Change>(std::min<uint32_t>(random() % 10, kNumber));
  const Pieces pieces =
      change == kNumber ? numbers_in(text) : pieces_of(text, change == kLine ? '\n' : '"');
  if (change == kAnything || pieces.size() < 2) return mutate_bytes(text);
  const auto any_piece = [&] {
    const bool is_quoted = change == kWord || change == kLetters;
    return pieces[is_quoted ? random() % (pieces.size() / 2) * 2 + 1 : random() % pieces.size()];
  };
  const std::string_view old = any_piece();
  std::string replacement(change == kLetters ? mutate_bytes(old) : std::string(any_piece()));
  if (change == kNumber) {
    const uint64_t number = std::strtoll(std::string(old).c_str(), nullptr, 10);
    replacement = std::to_string(static_cast<int64_t>(telling_integer(number, random)));
  }
  return std::string(text).replace(old.data() - text.data(), old.size(), replacement);
}

size_t hand_over(std::string_view mutant, uint8_t* data, size_t size, size_t capacity) {
  if (mutant.empty() || mutant.size() > capacity) return LLVMFuzzerMutate(data, size, capacity);
  return std::ranges::copy(mutant, data).out - data;
}

}  // namespace ferrule::fuzz
