// Kernels cannot create strings, so the operators that do are computed here, from their inputs'
// elements.
#include "ops/text.hpp"

#include <filesystem>
#include <locale>
#include <set>

#include "base/text.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

Value text_input(NodeContext& node, size_t index) {
  const Value x = node.input(index);
  require(x.type() == element::string, "expected strings, found {}", x.type());
  return x;
}

Value text_constant(NodeContext& node, Shape shape, Strings strings) {
  return node.graph().add_constant(Tensor::of_strings(std::move(shape), std::move(strings)));
}

Values lower_equal(NodeContext& node) {
  const Value a = node.input(0), b = node.input(1);
  return {a.type() == element::string ? node.graph().add(ops::EqualText{}, {a, b}) : equal(a, b)};
}

Values lower_string_concat(NodeContext& node) {
  const Value a = text_input(node, 0), b = text_input(node, 1);
  const Tensor heads = constant_of(a), tails = constant_of(b);
  const Shape shape = to_shape(broadcast_shapes(a.shape(), b.shape()));
  const auto spread = [&](const Tensor& x) {
    return with_view(x, view_of(x).broadcast(shape)).get_strings();
  };
  Strings joined = spread(heads);
  std::ranges::transform(joined, spread(tails), joined.begin(), std::plus());
  return {text_constant(node, shape, std::move(joined))};
}

// An empty delimiter stands for any run of white space. A negative limit is none.
Strings split(std::string_view text, std::string_view delimiter, int64_t most_splits) {
  constexpr std::string_view spaces = " \t\n\v\f\r";
  Strings pieces;
  while (true) {
    if (delimiter.empty()) text = trim(text, spaces);
    const size_t end = delimiter.empty() ? text.find_first_of(spaces) : text.find(delimiter);
    if (end == std::string_view::npos || std::ssize(pieces) == most_splits) break;
    pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  if (!text.empty() || !delimiter.empty()) pieces.emplace_back(text);
  return pieces;
}

Values lower_string_split(NodeContext& node) {
  const std::string delimiter = node.find<std::string>("delimiter").value_or("");
  const int64_t most_splits = node.integer("maxsplit", -1);
  const Tensor x = constant_of(text_input(node, 0));
  std::vector<Strings> rows;
  Integers counts;
  for (const std::string& text : x.get_strings()) {
    counts.push_back(std::ssize(rows.emplace_back(split(text, delimiter, most_splits))));
  }
  Shape shape = x.get_shape();
  shape.push_back(counts.empty() ? 0 : std::ranges::max(counts));
  Strings padded;
  for (Strings& row : rows) {
    row.resize(shape.back());
    std::ranges::move(row, std::back_inserter(padded));
  }
  return {text_constant(node, shape, std::move(padded)),
          node.graph().add_constant(make_tensor(x.get_shape(), counts))};
}

enum class Case : uint8_t { kept, lower, upper };

// By Unicode's one-to-one mappings, whatever the process's locale.
std::string change_case(const std::string& text, Case change) try {
  if (change == Case::kept) return text;
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  const auto unicode = [] {
    static const auto& locale = *new std::locale("C.UTF-8");  // threads may outlast the statics
    return locale;
  };
  const std::locale locale = is_ascii ? std::locale::classic() : unicode();
  // `path` is the standard library's only converter of encodings that is not deprecated.
  std::u32string letters = std::filesystem::path(text).u32string();
  for (char32_t& letter : letters) {
    const auto wide = static_cast<wchar_t>(letter);
    letter = change == Case::lower ? std::tolower(wide, locale) : std::toupper(wide, locale);
  }
  return std::filesystem::path(letters).string();
} catch (const std::filesystem::filesystem_error&) {
  fail("'{}' is not UTF-8", text);
} catch (const std::runtime_error&) {
  fail("changing the case of '{}' needs the locale C.UTF-8, which the system lacks", text);
}

Values lower_string_normalizer(NodeContext& node) {
  const Case change = node.choice<Case>(
      "case_change_action", {{"NONE", Case::kept}, {"LOWER", Case::lower}, {"UPPER", Case::upper}});
  const Case compared = node.flag("is_case_sensitive") ? Case::kept : Case::lower;
  // Only Turkic languages map single letters in a way of their own.
  const std::string locale = node.find<std::string>("locale").value_or("");
  require(!locale.starts_with("tr") && !locale.starts_with("az"),
          "the locale '{}' is not supported", locale);
  std::set<std::string> stop_words;
  for (const std::string& word : node.list<Strings>("stopwords")) {
    stop_words.insert(change_case(word, compared));
  }

  const Tensor x = constant_of(text_input(node, 0));
  Shape shape = x.get_shape();
  require(shape.size() == 1 || (shape.size() == 2 && shape[0] == 1),
          "expected a vector or a matrix of one row, found {}", shape);
  Strings words;
  for (const std::string& word : x.get_strings()) {
    if (!stop_words.empty() && stop_words.contains(change_case(word, compared))) continue;
    words.push_back(change_case(word, change));
  }
  if (words.empty()) words.emplace_back();
  shape.back() = std::ssize(words);
  return {text_constant(node, shape, std::move(words))};
}

std::shared_ptr<const ops::Ngrams> read_ngrams(NodeContext& node, bool of_strings,
                                               const Integers& columns) {
  std::vector<ops::Ngrams::Token> pool;
  if (of_strings) {
    for (const std::string& token : node.get<Strings>("pool_strings")) pool.emplace_back(token);
  } else {
    for (const int64_t token : node.get<Integers>("pool_int64s")) pool.emplace_back(token);
  }
  const auto shortest = node.get<int64_t>("min_gram_length");
  const auto longest = node.get<int64_t>("max_gram_length");
  require(shortest >= 1 && shortest <= longest, "n-grams cannot be from {} to {} tokens long",
          shortest, longest);
  Integers starts = node.get<Integers>("ngram_counts");
  starts.push_back(std::ssize(pool));
  require(starts[0] >= 0 && std::ranges::is_sorted(starts),
          "ngram_counts must be rising positions in the pool of {} tokens", pool.size());

  auto ngrams = std::make_shared<ops::Ngrams>();
  size_t count = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const int64_t tokens = starts[length] - starts[length - 1];
    require(tokens % length == 0, "{} tokens are not whole {}-grams", tokens, length);
    for (int64_t at = starts[length - 1]; at < starts[length]; at += length, ++count) {
      if (length < shortest || length > longest || count >= columns.size()) continue;
      ngrams->add(std::span(pool).subspan(at, length), columns[count]);
    }
  }
  require(count == columns.size(), "the pool has {} n-grams, but ngram_indexes has {}", count,
          columns.size());
  return ngrams;
}

// The specification and ONNX Runtime have a weight for each n-gram, unlike ONNX's reference.
Tensor weights_by_column(const std::vector<float>& weights, const Integers& columns,
                         int64_t width) {
  require(weights.size() == columns.size(), "there are {} weights for {} n-grams", weights.size(),
          columns.size());
  std::vector<float> placed(width);
  for (size_t i = 0; i < columns.size(); ++i) placed[columns[i]] = weights[i];
  for (size_t i = 0; i < columns.size(); ++i) {
    require(placed[columns[i]] == weights[i], "column {} has two weights", columns[i]);
  }
  return make_tensor({width}, placed);
}

Values lower_tf_idf(NodeContext& node) {
  Value x = node.input(0);
  if (x.type() == element::i32) x = cast(x, element::i64);
  const auto columns = node.get<Integers>("ngram_indexes");
  const auto is_column = [](int64_t index) { return index >= 0 && index < INT32_MAX; };
  require(!columns.empty() && std::ranges::all_of(columns, is_column),
          "ngram_indexes must be positions in the output, and at least one");
  const int64_t width = std::ranges::max(columns) + 1;
  const auto skips = node.get<int64_t>("max_skip_count");
  require(skips >= 0, "max_skip_count is {}, which is negative", skips);
  const ops::CountNgrams count{read_ngrams(node, x.type() == element::string, columns), width,
                               std::min(skips, INT64_MAX - 1) + 1};
  Value y = node.graph().add(count, {x});

  enum class Mode : uint8_t { tf, idf, tf_idf };
  const Mode mode =
      node.choice<Mode>("mode", {{"TF", Mode::tf}, {"IDF", Mode::idf}, {"TFIDF", Mode::tf_idf}});
  const auto weights = node.list<Reals>("weights");
  if (mode == Mode::idf) y = min(y, scalar_like(y, 1));
  if (mode == Mode::tf || weights.empty()) return {y};
  return {y * node.graph().add_constant(weights_by_column(weights, columns, width))};
}

constexpr Lowering kTextTable[] = {
    {"Equal", lower_equal},
    {"StringConcat", lower_string_concat},
    {"StringNormalizer", lower_string_normalizer},
    {"StringSplit", lower_string_split},
    {"TfIdfVectorizer", lower_tf_idf},
};

}  // namespace

extern constexpr Family kTextOperators = kTextTable;

}  // namespace ferrule::onnx
