#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/properties.hpp"
#include "ort.hpp"

namespace ferrule::ort {

/// Writes to a session's logger. That is sure to be alive only while ONNX Runtime is calling the
/// provider, but the engine logs from any thread until its models are gone. So its lines wait here.
class SessionLog {
 public:
  explicit SessionLog(const OrtLogger* logger) : logger_(logger) {}

  void write(OrtLoggingLevel severity, const std::string& line) const;
  /// For the engine. It refers to this object.
  log::Sink sink();
  /// Writes what the sink has received.
  void flush();

 private:
  Ort::Logger logger_;
  std::mutex mutex_;
  std::vector<std::pair<log::Level, std::string>> waiting_;
  std::atomic<bool> has_waiting_;
};

}  // namespace ferrule::ort
