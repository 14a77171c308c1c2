#pragma once

#include <memory>
#include <vector>

#include "ferrule/model.hpp"
#include "formats/stored/stored_model.hpp"

namespace ferrule {

struct ModelInternals {
  static const std::shared_ptr<const ModelSource>& source(const Model& model) {
    return model.source_;
  }
  /// `source` has the same definition.
  static void replace_source(Model& model, std::shared_ptr<const ModelSource> source) {
    model.source_ = std::move(source);
  }

  static std::vector<GivenSection> exported_settings(const Model& model) {
    return model.exported_settings_ ? *model.exported_settings_ : std::vector<GivenSection>();
  }

  /// With no settings.
  static stored::StoredModel to_stored(const Model& model) {
    return {model.source_, model.inputs_, model.outputs_, model.get_affinities()};
  }

  static std::shared_ptr<Model> from_stored(const stored::StoredModel& stored) {
    Model model(stored.source, stored.inputs, stored.outputs);
    if (!stored.affinities.empty()) model.set_affinities(stored.affinities);
    model.exported_settings_ = std::make_shared<std::vector<GivenSection>>(stored.settings);
    return std::make_shared<Model>(std::move(model));
  }
};

}  // namespace ferrule
