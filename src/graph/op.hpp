#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/tensor_access.hpp"
#include "graph/dim.hpp"

namespace ferrule {

/// What is known of a value before the model runs.
struct ValueInfo {
  element::Type type{};
  Dims shape;
  /// The elements of a small integer tensor, in row-major order, where they follow from shapes.
  std::optional<Dims> contents;
  /// The elements, if they are all known. It may be strided.
  Tensor constant;

  static ValueInfo of(const Tensor& constant);
  size_t rank() const { return shape.size(); }
};

/// What a shape rule is given.
class Inputs {
 public:
  Inputs(std::span<const ValueInfo* const> infos) : infos_(infos) {}

  size_t size() const { return infos_.size(); }
  const ValueInfo& operator[](size_t index) const { return *infos_[index]; }
  Inputs first(size_t count) const { return infos_.first(count); }

 private:
  std::span<const ValueInfo* const> infos_;
};

using Arrays = std::span<const Array>;

/// What an operator does with one of its inputs.
enum class Role : uint8_t {
  computed,  // computes with its elements
  encoded,   // decodes them; as weights they stay as they are, and the node does not fold
  moved,     // copies its elements to the output, unchanged
  sizing,    // needs its elements to tell the output's shape
};

/// An operator with its attributes. It holds a plain struct that has these members:
///
///     static constexpr std::string_view name;
///     ValueInfo infer(Inputs) const;  // or a vector; checks types and shapes, and throws if bad
///     bool operator==(const T&) const;
///
/// and any of these:
///
///     // The reference kernel. Outputs are allocated, and at least one is not empty.
///     void evaluate(Arrays inputs, Arrays outputs) const;
///     // In its place, for an operator that only rearranges its first input. Lengths are constant
///     // by then. It may decline any view that is not dense.
///     std::optional<View> view(const View& input, Inputs, const Shape& output) const;
///     Role role(size_t input) const;          // by default `computed`
///     bool takes_strings() const;             // by default only as inputs that are `moved`
///     int64_t flops(Inputs, const Shape& output) const;  // by default none to speak of
///
/// `infer` runs twice: on symbolic lengths when the graph is built, and on constant ones for each
/// plan. While a sizing input is not known, it gives `Dim::unknown()` for the lengths that it sets.
class Op {
 public:
  template <class T>
    requires requires { T::name; }
  Op(T definition) : self_(std::make_shared<const Holder<T>>(std::move(definition))) {}

  /// The definition, if it is a `T`.
  template <class T>
  const T* as() const {
    return self_->type == &type_tag<T> ? &static_cast<const Holder<T>&>(*self_).definition
                                       : nullptr;
  }

  /// True for any of these.
  template <class... T>
  bool is() const {
    return ((self_->type == &type_tag<T>) || ...);
  }

  std::string_view name() const { return self_->name; }
  /// Its results differ from run to run. Such an operator equals nothing, not even itself.
  bool is_random() const { return !self_->equals(*this); }
  bool has_kernel() const { return self_->has_kernel; }
  bool is_view() const { return self_->is_view; }
  Role role(size_t input) const { return self_->role(input); }
  bool takes_strings() const { return self_->takes_strings(); }
  std::vector<ValueInfo> infer(Inputs inputs) const { return self_->infer(inputs); }
  void evaluate(Arrays inputs, Arrays outputs) const { self_->evaluate(inputs, outputs); }
  std::optional<View> view(const View& input, Inputs inputs, const Shape& output) const {
    return self_->view(input, inputs, output);
  }
  int64_t flops(Inputs inputs, const Shape& output) const { return self_->flops(inputs, output); }
  bool operator==(const Op& other) const { return self_->equals(other); }
  template <class T>
    requires requires { T::name; }
  bool operator==(const T& definition) const {
    return as<T>() != nullptr && *as<T>() == definition;
  }

 private:
  // Its address stands for the type. Two `typeid`s that differ would have their names compared.
  template <class T>
  static inline char type_tag;

  struct Interface {
    const char* type;
    std::string_view name;
    bool has_kernel;
    bool is_view;

    Interface(const char* type, std::string_view name, bool has_kernel, bool is_view)
        : type(type), name(name), has_kernel(has_kernel), is_view(is_view) {}
    virtual ~Interface() = default;
    virtual Role role(size_t input) const = 0;
    virtual bool takes_strings() const = 0;
    virtual std::vector<ValueInfo> infer(Inputs inputs) const = 0;
    virtual void evaluate(Arrays inputs, Arrays outputs) const = 0;
    virtual std::optional<View> view(const View&, Inputs, const Shape&) const = 0;
    virtual int64_t flops(Inputs, const Shape&) const = 0;
    virtual bool equals(const Op& other) const = 0;
  };

  template <class T>
  struct Holder final : Interface {
    static constexpr bool kHasKernel = requires { &T::evaluate; };
    static constexpr bool kIsView = requires { &T::view; };
    T definition;

    explicit Holder(T op)
        : Interface(&type_tag<T>, T::name, kHasKernel, kIsView), definition(std::move(op)) {}

    Role role(size_t input) const override {
      if constexpr (requires { &T::role; }) return definition.role(input);
      if constexpr (kIsView) return input == 0 ? Role::moved : Role::sizing;
      return Role::computed;
    }
    bool takes_strings() const override {
      if constexpr (requires { &T::takes_strings; }) return definition.takes_strings();
      return false;
    }
    std::vector<ValueInfo> infer(Inputs inputs) const override {
      return as_list(definition.infer(inputs));
    }
    void evaluate(Arrays inputs, Arrays outputs) const override {
      if constexpr (kHasKernel) return definition.evaluate(inputs, outputs);
      fail("{} has no reference kernel", name);
    }
    std::optional<View> view(const View& input, Inputs inputs, const Shape& output) const override {
      if constexpr (kIsView) return definition.view(input, inputs, output);
      return std::nullopt;
    }
    int64_t flops(Inputs inputs, const Shape& output) const override {
      if constexpr (requires { &T::flops; }) return definition.flops(inputs, output);
      return 0;
    }
    bool equals(const Op& other) const override { return other == definition; }
  };

  static std::vector<ValueInfo> as_list(std::vector<ValueInfo> infos) { return infos; }
  static std::vector<ValueInfo> as_list(ValueInfo info);

  std::shared_ptr<const Interface> self_;
};

}  // namespace ferrule
