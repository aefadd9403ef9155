/* NVIDIA does not document these layouts. They are those of nvcc 13, whose output is trusted. */
#include "fatbin.h"

#include <cstring>
#include <elf.h>
#include <zstd.h>

namespace emulator
{

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t bytes;
};

struct entry_header {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t bytes;
    uint32_t packed_bytes, unused[2], architecture, unused_too[6];
    uint64_t unpacked_bytes;
};

/* Each section ".nv.info.NAME" is a list of these. */
struct attribute {
    uint8_t format, id;
    uint16_t value; /* or the number of bytes that follow */
};

constexpr uint32_t fatbin_magic = 0xba55ed50;
enum { entry_ptx = 1, entry_cubin = 2 };
enum { format_sized = 4, attribute_params_bytes = 0x19 };

template <typename T> static T read_at(const char *at)
{
    T value;
    memcpy(&value, at, sizeof value);
    return value;
}

static size_t params_bytes_in(const char *at, const char *end)
{
    while (at < end) {
        const auto a = read_at<attribute>(at);
        if (a.id == attribute_params_bytes)
            return a.value;
        at += sizeof a + (a.format == format_sized ? a.value : 0);
    }
    return 0;
}

static void list_kernels(std::map<std::string, size_t> &kernels, const char *cubin)
{
    static const char prefix[] = ".nv.info.";
    const auto elf = read_at<Elf64_Ehdr>(cubin);
    const auto section = [&](size_t i) {
        return read_at<Elf64_Shdr>(cubin + elf.e_shoff + i * elf.e_shentsize);
    };
    const char *names = cubin + section(elf.e_shstrndx).sh_offset;
    for (size_t i = 0; i < elf.e_shnum; i++) {
        const Elf64_Shdr s = section(i);
        if (!strncmp(names + s.sh_name, prefix, strlen(prefix)))
            kernels[names + s.sh_name + strlen(prefix)] =
                params_bytes_in(cubin + s.sh_offset, cubin + s.sh_offset + s.sh_size);
    }
}

static CUresult read_cubin(std::map<std::string, size_t> &kernels, const char *entry)
{
    const auto header = read_at<entry_header>(entry);
    const char *cubin = entry + header.header_bytes;
    std::vector<char> unpacked(header.packed_bytes ? header.unpacked_bytes : 0);
    if (header.packed_bytes) {
        if (ZSTD_decompress(unpacked.data(), unpacked.size(), cubin, header.packed_bytes) !=
            unpacked.size())
            return refuse(CUDA_ERROR_INVALID_IMAGE, "a cubin is not compressed with Zstandard");
        cubin = unpacked.data();
    }
    list_kernels(kernels, cubin);
    return CUDA_SUCCESS;
}

CUresult read_fatbin(std::map<std::string, size_t> &kernels, const void *image)
{
    const char *at = static_cast<const char *>(image);
    const auto header = read_at<fatbin_header>(at);
    if (header.magic != fatbin_magic || reinterpret_cast<uintptr_t>(image) % 8)
        return refuse(CUDA_ERROR_INVALID_IMAGE, "a module is not an aligned fat binary");
    at += header.header_bytes;

    /* A cubin runs on later cards of its generation, and PTX on all later cards. Where the driver
     * would compile the PTX, the cubin of the same architecture stands for the result. */
    const uint32_t wanted = card().number;
    const char *newest_cubin = nullptr;
    bool runs = false;
    for (const char *end = at + header.bytes; at < end;) {
        const auto entry = read_at<entry_header>(at);
        if (entry.architecture <= wanted) {
            runs |= entry.kind == entry_ptx || entry.architecture / 10 == wanted / 10;
            newest_cubin = entry.kind == entry_cubin ? at : newest_cubin;
        }
        at += entry.header_bytes + entry.bytes;
    }
    return runs && newest_cubin ? read_cubin(kernels, newest_cubin) : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

} // namespace emulator
