#include "formats/onnx/tensor_decoder.hpp"

#include <algorithm>
#include <charconv>

#include "base/dispatch.hpp"
#include "base/error.hpp"
#include "base/narrow_types.hpp"
#include "base/view.hpp"
#include "ferrule/onnx_tensor.hpp"
#include "formats/onnx/element_types.hpp"
#include "formats/onnx/lfs.hpp"
#include "formats/onnx/raw_data.hpp"

namespace ferrule::onnx {

struct TensorDecoder::Fields {
  std::string name;
  std::vector<int64_t> shape;
  int64_t data_type = 0;
  std::span<const std::byte> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;  // also the bits of small reals
  std::vector<std::string> strings;
  bool is_external = false;
  std::map<std::string, std::string> external;

  explicit Fields(wire::Message message) {
    using namespace wire;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case varint(1):
        case delimited(1): append(message, shape); break;
        case varint(2): data_type = message.get_int64(); break;
        case fixed32(4):
        case delimited(4): append(message, floats); break;
        case varint(5):  // int32_data
        case delimited(5):
        case varint(7):  // int64_data
        case delimited(7):
        case varint(11):  // uint64_data
        case delimited(11): append(message, integers); break;
        case delimited(6): strings.push_back(message.get_string()); break;
        case delimited(8): name = message.get_string(); break;
        case delimited(9): raw = get_bytes(message); break;
        case fixed64(10):
        case delimited(10): append(message, doubles); break;
        case delimited(13): external.insert(decode_entry(message.get_message())); break;
        case varint(14): is_external = message.get_int64() == 1; break;
        default: message.skip();
      }
    }
  }

  element::Type type() const { return element_type(data_type); }
  size_t byte_size() const { return raw_size(type(), shape); }

  size_t external_number(const std::string& key, size_t otherwise) const {
    if (!external.contains(key)) return otherwise;
    const std::string& text = external.at(key);
    size_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    require(error == std::errc() && end == text.data() + text.size(),
            "the {} '{}' is not a number of bytes", key, text);
    return number;
  }

  Tensor from_bytes(std::span<const std::byte> bytes) const {
    return from_onnx_data(type(), shape, bytes);
  }

  // Unlike the other narrow types, those of 6 bits are not packed in a typed field.
  Tensor from_unpacked_codes() const {
    require(std::ssize(integers) == element_count(shape),
            "{} {} needs {} numbers, but there are {}", type(), shape, element_count(shape),
            integers.size());
    Tensor tensor(type(), shape);
    std::ranges::transform(integers, static_cast<uint8_t*>(tensor.data()),
                           [](int64_t code) { return code & 0x3F; });
    return tensor;
  }

  Tensor from_typed_field() const {
    if (type() == element::string) return Tensor::of_strings(shape, strings);
    if (bit_width(type()) == 6) return from_unpacked_codes();
    if (type() == element::f32) return from_bytes(std::as_bytes(std::span(floats)));
    if (type() == element::f64) return from_bytes(std::as_bytes(std::span(doubles)));
    return visit_bits(type(), [&]<class T> {
      const std::vector<T> narrowed(integers.begin(), integers.end());
      return from_bytes(std::as_bytes(std::span(narrowed)));
    });
  }
};

NamedTensor TensorDecoder::decode(wire::Message message) {
  const Fields fields(message);
  const auto subject = [&] { return fmt::format("tensor '{}'", fields.name); };
  return {fields.name, concerning(subject, [&] { return load(fields); })};
}

Tensor TensorDecoder::load(const Fields& fields) {
  const size_t rank = fields.shape.size();
  require(rank <= kMaxRank, "rank {} is past the limit of {}", rank, kMaxRank);
  if (fields.is_external && fetch_) return fetch_(fields.type(), fields.shape, fields.external);
  if (fields.is_external) return load_external(fields);
  return fields.raw.empty() ? loader_.add(fields.from_typed_field())
                            : load_raw(loader_, fields.type(), fields.shape, fields.raw, model_);
}

Tensor TensorDecoder::load_external(const Fields& fields) {
  require(fields.external.contains("location"), "its data is external, but has no location");
  const std::string& location = fields.external.at("location");
  // The system would end the name at a NUL, and so open another file than the one checked.
  require(location.find('\0') == std::string::npos, "its data's location has a NUL in it");
  return concerning(fmt::format("external data '{}'", (data_folder_ / location).string()), [&] {
    const MappedFile& file = data_file(location);
    const size_t size = file.bytes().size();
    const size_t offset = fields.external_number("offset", 0);
    const size_t length = fields.external_number("length", fields.byte_size());
    require(offset <= size && length <= size - offset,
            "{} bytes at offset {} lie past the end of a file of {} bytes", length, offset, size);
    return load_raw(loader_, fields.type(), fields.shape, file.bytes().subspan(offset, length),
                    file);
  });
}

const MappedFile& TensorDecoder::data_file(const std::filesystem::path& location) {
  require(!data_folder_.empty(), "a model given as bytes needs a folder to look for it in");
  // The check is on the name alone: a download cache keeps each file as a link to another folder.
  require(location.is_relative() && std::ranges::count(location, "..") == 0,
          "the location must be a relative path within the model's folder");
  // Some models have a file for each tensor, and a process may have only so many open.
  constexpr size_t most_open_files = 64;
  if (data_files_.size() == most_open_files) {
    finish();
    data_files_.clear();
  }
  if (log_ != nullptr && !data_files_.contains(location)) log_->add(data_folder_ / location);
  const MappedFile& file = data_files_.try_emplace(location, data_folder_ / location).first->second;
  refuse_lfs_pointer(file.bytes());
  return file;
}

}  // namespace ferrule::onnx
