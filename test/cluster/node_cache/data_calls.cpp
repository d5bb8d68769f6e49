// libc's calls on the contents of an open file.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "open_files.hpp"

namespace belay::node_cache {
namespace {

bool is_exact_write(const Held& file, off_t begin, off_t end) {
  const auto covers = [&](const auto& range) {
    return range.first <= begin && end <= range.second;
  };
  return (file->flags & (O_DIRECT | O_DSYNC | O_APPEND)) != 0 || file->cache->is_mapped ||
         std::ranges::any_of(file->locked, covers);
}

bool is_cached(int descriptor) { return static_cast<bool>(Held(descriptor)); }

/// Makes a call that takes an offset at the descriptor's position, and moves that.
template <class Call>
ssize_t at_position(int descriptor, const Call& call) {
  const ssize_t count = call(lseek(descriptor, 0, SEEK_CUR));
  if (count > 0) lseek(descriptor, count, SEEK_CUR);
  return count;
}

template <class Call>
ssize_t piece_by_piece(int descriptor, std::span<const iovec> pieces, off_t offset, Call call) {
  ssize_t done = 0;
  for (const iovec& piece : pieces) {
    const ssize_t count = call(descriptor, piece.iov_base, piece.iov_len, offset + done);
    if (count < 0) return done > 0 ? done : count;
    done += count;
    if (std::cmp_less(count, piece.iov_len)) break;
  }
  return done;
}

int write_back_descriptor(int descriptor) {
  const Held file(descriptor);
  return file ? file->cache->write_back() : 0;
}

}  // namespace

extern "C" {

ssize_t on_pread(int descriptor, void* bytes, size_t count, off_t offset) {
  if (const Held file(descriptor); file && (file->flags & O_ACCMODE) != O_WRONLY && offset >= 0) {
    if ((file->flags & O_DIRECT) == 0 && !file->cache->is_mapped) {
      return file->cache->read({static_cast<char*>(bytes), count}, offset);
    }
    if (file->cache->write_back() != 0) return -1;
  }
  return REAL(pread)(descriptor, bytes, count, offset);
}

ssize_t on_pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  const Held file(descriptor);
  if (file && (file->flags & O_ACCMODE) != O_RDONLY && offset >= 0) {
    if (!is_exact_write(file, offset, offset + static_cast<off_t>(count))) {
      return file->cache->write({static_cast<const char*>(bytes), count}, offset);
    }
    if (file->cache->invalidate() != 0) return -1;
  }
  return REAL(pwrite)(descriptor, bytes, count, offset);
}

ssize_t on_preadv(int descriptor, const iovec* pieces, int count, off_t offset) {
  if (!is_cached(descriptor)) return REAL(preadv)(descriptor, pieces, count, offset);
  return piece_by_piece(descriptor, {pieces, pieces + count}, offset, on_pread);
}

ssize_t on_pwritev(int descriptor, const iovec* pieces, int count, off_t offset) {
  if (!is_cached(descriptor)) return REAL(pwritev)(descriptor, pieces, count, offset);
  return piece_by_piece(descriptor, {pieces, pieces + count}, offset, on_pwrite);
}

ssize_t on_read(int descriptor, void* bytes, size_t count) {
  if (!is_cached(descriptor)) return REAL(read)(descriptor, bytes, count);
  return at_position(descriptor, [&](off_t at) { return on_pread(descriptor, bytes, count, at); });
}

ssize_t on_write(int descriptor, const void* bytes, size_t count) {
  if (!is_cached(descriptor)) return REAL(write)(descriptor, bytes, count);
  return at_position(descriptor, [&](off_t at) { return on_pwrite(descriptor, bytes, count, at); });
}

ssize_t on_readv(int descriptor, const iovec* pieces, int count) {
  if (!is_cached(descriptor)) return REAL(readv)(descriptor, pieces, count);
  return at_position(descriptor,
                     [&](off_t at) { return on_preadv(descriptor, pieces, count, at); });
}

ssize_t on_writev(int descriptor, const iovec* pieces, int count) {
  if (!is_cached(descriptor)) return REAL(writev)(descriptor, pieces, count);
  return at_position(descriptor,
                     [&](off_t at) { return on_pwritev(descriptor, pieces, count, at); });
}

off_t on_lseek(int descriptor, off_t offset, int whence) {
  if (whence == SEEK_END && write_back_descriptor(descriptor) != 0) return -1;
  return REAL(lseek)(descriptor, offset, whence);
}

// The real file stands for the server, whose own disk is of no interest.
int on_fsync(int descriptor) {
  return is_cached(descriptor) ? write_back_descriptor(descriptor) : REAL(fsync)(descriptor);
}

int on_fdatasync(int descriptor) {
  return is_cached(descriptor) ? write_back_descriptor(descriptor) : REAL(fdatasync)(descriptor);
}

int on_close(int descriptor) {
  if (untrack(descriptor) == 0) return REAL(close)(descriptor);
  const int number = errno;
  REAL(close)(descriptor);
  errno = number;
  return -1;
}

int on_fclose(FILE* stream) {
  const int result = untrack(fileno(stream));
  return REAL(fclose)(stream) == 0 ? result : EOF;
}

int on_ftruncate(int descriptor, off_t length) {
  const Held file(descriptor);
  if (file && file->cache->invalidate() != 0) return -1;
  return REAL(ftruncate)(descriptor, length);
}

int on_posix_fadvise(int descriptor, off_t offset, off_t length, int advice) {
  if (const Held file(descriptor); file && advice == POSIX_FADV_DONTNEED) file->cache->invalidate();
  return REAL(posix_fadvise)(descriptor, offset, length, advice);
}

void* on_mmap(void* address, size_t length, int access, int flags, int descriptor, off_t offset) {
  if (const Held file(descriptor); file) {
    file->cache->invalidate();
    file->cache->is_mapped = true;
  }
  return REAL(mmap)(address, length, access, flags, descriptor, offset);
}

}  // extern "C"

INTERPOSE(pread, on_pread);
INTERPOSE(pread64, on_pread);
INTERPOSE(pwrite, on_pwrite);
INTERPOSE(pwrite64, on_pwrite);
INTERPOSE(preadv, on_preadv);
INTERPOSE(pwritev, on_pwritev);
INTERPOSE(read, on_read);
INTERPOSE(write, on_write);
INTERPOSE(readv, on_readv);
INTERPOSE(writev, on_writev);
INTERPOSE(lseek, on_lseek);
INTERPOSE(lseek64, on_lseek);
INTERPOSE(fsync, on_fsync);
INTERPOSE(fdatasync, on_fdatasync);
INTERPOSE(close, on_close);
INTERPOSE(fclose, on_fclose);
INTERPOSE(ftruncate, on_ftruncate);
INTERPOSE(ftruncate64, on_ftruncate);
INTERPOSE(posix_fadvise, on_posix_fadvise);
INTERPOSE(posix_fadvise64, on_posix_fadvise);
INTERPOSE(mmap, on_mmap);

}  // namespace belay::node_cache
