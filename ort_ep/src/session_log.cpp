#include "session_log.hpp"

#include "ferrule/printable.hpp"

namespace ferrule::ort {
namespace {

// What LOG_LEVEL has asked for should show, and by default ONNX Runtime shows only warnings.
OrtLoggingLevel severity_for(log::Level level, OrtLoggingLevel least_shown) {
  if (level == log::Level::ERR) return ORT_LOGGING_LEVEL_ERROR;
  const bool is_information = level >= log::Level::INFO && least_shown <= ORT_LOGGING_LEVEL_INFO;
  return is_information ? ORT_LOGGING_LEVEL_INFO : ORT_LOGGING_LEVEL_WARNING;
}

}  // namespace

void SessionLog::write(OrtLoggingLevel severity, const std::string& line) const {
  logger_.LogMessage(severity, "ferrule", 0, "", printable(line).c_str());
}

log::Sink SessionLog::sink() {
  return [this](log::Level level, std::string_view line) {
    const std::lock_guard lock(mutex_);
    waiting_.emplace_back(level, line);
    has_waiting_ = true;
  };
}

void SessionLog::flush() {
  if (!has_waiting_) return;
  const std::lock_guard lock(mutex_);
  has_waiting_ = false;
  for (const auto& [level, line] : std::exchange(waiting_, {})) {
    write(severity_for(level, logger_.GetLoggingSeverityLevel()), line);
  }
}

}  // namespace ferrule::ort
