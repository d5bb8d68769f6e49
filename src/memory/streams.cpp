#include "memory/streams.hpp"

#include <algorithm>
#include <cstdio>
#include <istream>
#include <ostream>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "mallocplus/entry_table.hpp"
#include "memory/stream_storage.hpp"

namespace belay {
namespace detail {
namespace {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

std::streambuf& storage_of(void* cookie) { return *static_cast<std::streambuf*>(cookie); }

int seek(void* cookie, off64_t* offset, int whence) {
  std::ios::seekdir from = std::ios::beg;
  if (whence == SEEK_CUR) from = std::ios::cur;
  if (whence == SEEK_END) from = std::ios::end;
  *offset = storage_of(cookie).pubseekoff(*offset, from);
  return *offset < 0 ? -1 : 0;
}

// Not fmemopen, which cannot grow and puts a NUL over the last byte of a full buffer.
std::unique_ptr<std::FILE, FileCloser> open_file(std::streambuf& storage, const char* mode) {
  const cookie_io_functions_t functions{
      .read = [](void* cookie, char* to, std::size_t count) -> ssize_t {
        return storage_of(cookie).sgetn(to, static_cast<std::streamsize>(count));
      },
      .write = [](void* cookie, const char* from, std::size_t count) -> ssize_t {
        return storage_of(cookie).sputn(from, static_cast<std::streamsize>(count));
      },
      .seek = seek,
      .close = nullptr};
  std::unique_ptr<std::FILE, FileCloser> file(fopencookie(&storage, mode, functions));
  if (!file) fail(ErrorCode::out_of_memory, "cannot open a FILE");
  return file;
}

void register_stream(EntryTable& table, const std::string& name, StreamCallbacks callbacks,
                     Flags flags) {
  const SpecPtr spec = make_spec(name, Scalar::byte, flags, true);
  if (!(callbacks.save && callbacks.load) && !(callbacks.save_file && callbacks.load_file)) {
    fail(ErrorCode::invalid_argument, at_array(name), "a stream needs both of its callbacks");
  }
  auto stream = std::make_unique<StreamCallbacks>(std::move(callbacks));
  EntryPtr entry = table.admit(*spec);
  if (entry) {
    blaming(name, [&] { load_stream(*stream, entry->saved_bytes()); });
    entry->clear();
    entry->spec = spec;
  } else {
    entry = table.insert(spec);
  }
  entry->storage = std::move(stream);
}

}  // namespace

OwnedRows save_stream(Entry& entry, const Budget& budget) {
  StreamWriter writer(budget, entry.peak_bytes);
  bool failed = false;
  if (entry.stream()->save) {
    std::ostream out(&writer);
    call_application(entry.stream()->save, out);
    failed = out.fail();
  } else {
    const auto file = open_file(writer, "w");
    call_application(entry.stream()->save_file, file.get());
    failed = std::fflush(file.get()) != 0 || std::ferror(file.get()) != 0;
  }
  OwnedRows written = writer.finish();
  if (failed) fail(ErrorCode::callback_failed, "its save callback left the stream in error");
  entry.peak_bytes = written.rows;
  return written;
}

void load_stream(const StreamCallbacks& callbacks, std::span<const std::byte> bytes) {
  StreamReader reader(bytes);
  if (callbacks.load) {
    std::istream in(&reader);
    call_application(callbacks.load, in);
  } else {
    call_application(callbacks.load_file, open_file(reader, "r").get());
  }
}

}  // namespace detail

void Registry::bind_stream(const std::string& name, std::function<void(std::ostream&)> save,
                           std::function<void(std::istream&)> load, Flags flags) {
  detail::register_stream(*table_, full(name), {std::move(save), std::move(load), {}, {}}, flags);
}

void Registry::bind_file(const std::string& name, std::function<void(std::FILE*)> save,
                         std::function<void(std::FILE*)> load, Flags flags) {
  detail::register_stream(*table_, full(name), {{}, {}, std::move(save), std::move(load)}, flags);
}

}  // namespace belay
