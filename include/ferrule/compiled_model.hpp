#pragma once

#include <cstddef>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/any.hpp"
#include "ferrule/export.hpp"
#include "ferrule/infer_request.hpp"
#include "ferrule/model.hpp"
#include "ferrule/port.hpp"
#include "ferrule/properties.hpp"

namespace ferrule {

/// A model that is ready to run on a device. It may be used from many threads, each with its own
/// request, and outlives the Core and the Model that it came from.
class FERRULE_API CompiledModel {
 public:
  CompiledModel() = default;

  const std::vector<Port>& inputs() const { return model().inputs(); }
  const std::vector<Port>& outputs() const { return model().outputs(); }
  const Port& input() const { return model().input(); }
  const Port& output() const { return model().output(); }
  const Port& input(size_t index) const { return model().input(index); }
  const Port& output(size_t index) const { return model().output(index); }
  const Port& input(std::string_view name) const;
  const Port& output(std::string_view name) const;
  const Metadata& get_metadata() const { return model().get_metadata(); }

  InferRequest create_infer_request() const;
  /// The value in force.
  Any get_property(const std::string& key) const;
  template <class T>
  T get_property(const ReadOnlyProperty<T>& property) const {
    return get_property(property.name()).template as<T>();
  }
  /// For the keys that SUPPORTED_PROPERTIES lists as mutable. If any entry is refused, it throws
  /// and nothing changes.
  void set_property(const AnyMap& properties);
  void set_property(const std::same_as<PropertyEntry> auto&... entries) {
    set_property(AnyMap{entries...});
  }
  /// Lines of text: each property's value and origin, and why the hint chose what it did.
  std::string explain() const;
  /// A copy of the model, in which each node's "affinity" is the device that runs it.
  std::shared_ptr<Model> get_runtime_model() const;

  /// Writes all that `Core::import_model` needs to compile it again, on any machine and in later
  /// releases: the model, its weights, and the settings that it was given.
  void export_model(std::ostream& stream) const;
  /// The file is replaced all at once, and is on the disk when this returns.
  void export_model(const std::filesystem::path& path) const;

 private:
  friend class Core;
  friend class InferRequest;
  struct State;
  explicit CompiledModel(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const State& state() const;
  const Model& model() const;

  std::shared_ptr<const State> state_;
};

}  // namespace ferrule
