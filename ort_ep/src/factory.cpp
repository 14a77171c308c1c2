// The library's entry points.
#include <algorithm>
#include <charconv>
#include <limits>
#include <span>

#include "ferrule/error.hpp"
#include "provider.hpp"

namespace ferrule::ort {
namespace {

// One entry, whatever the hardware: tensors are in host memory, and `device_type` picks the device.
void offer_device(OrtEpFactory* factory, std::span<const OrtHardwareDevice* const> hardware,
                  std::span<OrtEpDevice*> room, size_t& count) {
  const auto cpu = std::ranges::find(hardware, OrtHardwareDeviceType_CPU, [](const auto* device) {
    return Ort::ConstHardwareDevice(device).Type();
  });
  count = 0;
  if (cpu == hardware.end() || room.empty()) return;
  Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, *cpu, nullptr, nullptr, room.data()));
  count = 1;
}

constexpr OrtEpFactory make_factory() {
  OrtEpFactory factory{.ort_version_supported = kOldestRelease};
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Ferrule"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return FERRULE_VERSION; };
  factory.GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                   size_t hardware_count, OrtEpDevice** devices, size_t room,
                                   size_t* count) noexcept {
    return guarded(
        [&] { offer_device(self, {hardware, hardware_count}, {devices, room}, *count); });
  };
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* options,
                        const OrtLogger* logger, OrtEp** provider) noexcept {
    return guarded([&] {
      *provider = std::make_unique<Provider>(Ort::ConstSessionOptions(options), logger).release();
    });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  // Some releases call these two without looking whether they are there.
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    *transfer = nullptr;
    return OrtStatusPtr();
  };
  return factory;
}

// It holds no state and is never freed, since a session that outlives the registration calls it.
constinit OrtEpFactory the_factory = make_factory();

}  // namespace
}  // namespace ferrule::ort

extern "C" FERRULE_API OrtStatus* CreateEpFactories(const char* /*registered_name*/,
                                                    const OrtApiBase* host,
                                                    const OrtLogger* /*logger*/,
                                                    OrtEpFactory** factories, size_t room,
                                                    size_t* count) noexcept {
  using namespace ferrule::ort;
  const std::string_view version = host->GetVersionString();
  uint32_t release = std::numeric_limits<uint32_t>::max();
  if (version.starts_with("1.")) std::from_chars(version.begin() + 2, version.end(), release);
  host_release = release;
  host_can_split_models = version != "1.23.0";
  Ort::InitApi(host->GetApi(std::min(release, kReleaseWithRanks)));
  return guarded([&] {
    if (release < kOldestRelease) throw ferrule::Error("it needs ONNX Runtime 1.23 or later");
    *count = std::min<size_t>(room, 1);
    std::fill_n(factories, *count, &the_factory);
  });
}

extern "C" FERRULE_API OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) noexcept {
  return nullptr;
}
