#include "api/fingerprints.hpp"

#include <sstream>

#include "api/model_internals.hpp"
#include "base/error.hpp"
#include "base/system/build_id.hpp"
#include "formats/stored/manifest.hpp"

namespace ferrule {
namespace {

// Whether any write from `moment` on is sure to change the identity. The coarsest clock of a file
// system ticks every 2 s, and one long write is stamped only as it starts.
bool is_settled(const FileIdentity& identity, std::chrono::system_clock::time_point moment) {
  return identity.changed + std::chrono::seconds(2) < moment.time_since_epoch();
}

// A reader may take the name for the format, the model's name or that of its weights.
std::string with_file_name(const Digest& contents, const std::filesystem::path& model) {
  return contents + model.filename().native() + '\0';
}

}  // namespace

Fingerprint Fingerprint::of(const Model& model) {
  return {stored::pack(ModelInternals::to_stored(model)).digest(),
          ModelInternals::exported_settings(model)};
}

FingerprintNotes::FingerprintNotes(CacheFolder folder)
    : folder_(std::move(folder)), build_(build_id()) {}

std::optional<std::string> FingerprintNotes::read(std::string_view topic,
                                                  const std::string& subject) const {
  return folder_.recall(CacheFolder::Kind::note, fmt::format("{} {} {}", build_, topic, subject));
}

void FingerprintNotes::write(std::string_view topic, const std::string& subject,
                             const std::string& answer) {
  folder_.remember(CacheFolder::Kind::note, fmt::format("{} {} {}", build_, topic, subject),
                   answer);
  has_written_ = true;
}

Digest FingerprintNotes::digest_of(const OpenFile& file) {
  const auto start = std::chrono::system_clock::now();
  const FileIdentity identity = file.identity();
  const std::string subject =
      fmt::format("{} {} {} {} {}", identity.device, identity.inode, identity.size,
                  identity.modified.count(), identity.changed.count());
  if (const auto known = read("contents", subject)) return *known;
  const bool can_be_noted = is_settled(identity, start);
  if (can_be_noted) file.flush();
  Digest digest = digest_of_file(file);
  require(file.identity() == identity && file.size() == identity.size, "it is being written");
  if (can_be_noted) write("contents", subject, digest);
  return digest;
}

std::optional<Fingerprint> FingerprintNotes::recall(const std::filesystem::path& model) try {
  std::string contents = with_file_name(digest_of(OpenFile(model)), model);
  const std::optional<std::string> others = read("other files", contents);
  if (!others) return std::nullopt;
  std::istringstream names(*others);
  for (std::string name; std::getline(names, name, '\0');)
    contents += digest_of(OpenFile(model.parent_path() / name));
  return recall_bytes(contents);
} catch (const Error&) {
  return std::nullopt;  // reading the model tells what is wrong
}

void FingerprintNotes::remember(const FileLog& log, const Fingerprint& fingerprint) try {
  const auto contents_of = [&](const FileLog::Entry& entry) {
    require(entry.identity && is_settled(*entry.identity, log.start), "it is too new");
    const OpenFile file(entry.path);
    Digest digest = digest_of(file);
    require(file.identity() == entry.identity, "it has changed");
    return digest;
  };
  const std::filesystem::path& model = log.entries.front().path;
  const std::string own = with_file_name(contents_of(log.entries.front()), model);
  std::string names, contents = own;
  for (const FileLog::Entry& other : std::span(log.entries).subspan(1)) {
    const std::filesystem::path name =
        other.path.lexically_relative(model.has_parent_path() ? model.parent_path() : ".");
    if (name.empty()) return;
    names += name.native() + '\0';
    contents += contents_of(other);
  }
  write("other files", own, names);
  remember_bytes(contents, fingerprint);
} catch (const Error&) {
  return;  // a later run takes the notes
}

std::optional<Fingerprint> FingerprintNotes::recall_bytes(const Digest& contents) const try {
  const std::optional<std::string> note = read("fingerprint", contents);
  if (!note) return std::nullopt;
  return Fingerprint{note->substr(0, kDigestLength),
                     stored::sections_from(stored::Json::parse(note->substr(kDigestLength)))};
} catch (const std::exception&) {
  return std::nullopt;  // it is malformed
}

void FingerprintNotes::remember_bytes(const Digest& contents, const Fingerprint& fingerprint) {
  write("fingerprint", contents,
        fingerprint.digest + stored::json_of(fingerprint.exported_settings).dump());
}

}  // namespace ferrule
