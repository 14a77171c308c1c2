#pragma once

#include <cstddef>
#include <functional>
#include <iosfwd>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/digest.hpp"

// The file that holds an export or a cache entry: a header, a manifest, a graph, blobs and
// checksums. docs/caching.md gives the layout.
namespace ferrule::stored {

using Json = nlohmann::json;

/// Where a blob is, counted from the first.
struct Extent {
  size_t offset = 0;
  size_t length = 0;
};

class ContainerWriter {
 public:
  Json manifest = Json::object();
  std::string graph;

  /// It starts on a cache line or, if it is large, on a page. `fetch` is called each time that the
  /// bytes are needed, and `write` holds only one blob's at a time.
  Extent add_blob(size_t length, std::function<SharedBytes()> fetch);

  /// Of the whole file.
  size_t size() const;
  void write(const ByteSink& sink) const;
  /// Of all that `write` would write.
  Digest digest() const;

 private:
  struct Blob {
    Extent extent;
    std::function<SharedBytes()> fetch;
  };

  std::vector<Blob> blobs_;
  size_t blob_bytes_ = 0;
};

class Container {
 public:
  /// Checks every byte, and throws if the file is foreign, too new, truncated or damaged. It is
  /// used in place, so it must start on a cache line and never change.
  explicit Container(SharedBytes file);

  const SharedBytes& file() const { return file_; }
  const Json& manifest() const { return manifest_; }
  Bytes graph() const { return graph_; }
  /// Throws if it is not within the file, or has only a part in common with an earlier one: a
  /// weight that gives up its pages would take the other's bytes with it.
  SharedBytes take_blob(Extent extent);

 private:
  SharedBytes file_;
  Json manifest_;
  Bytes graph_;
  Bytes blobs_;
  /// From offsets to lengths.
  std::map<size_t, size_t> taken_;
};

/// Enough of a file's start for the next two.
inline constexpr size_t kHeaderSize = 48;
bool has_magic(Bytes start);
/// Throws as opening a container would, if the fault is in the header.
void require_header(Bytes start);

/// The bytes of the container that the stream is at, and no more.
SharedBytes read_container(std::istream& stream);

}  // namespace ferrule::stored
