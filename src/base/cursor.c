#include "base/cursor.h"

uint64_t read_varint(struct reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read_u8(reader);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return value;
    }
    reader->failed = true;
    return 0;
}

span read_counted(struct reader *reader)
{
    return read_bytes(reader, read_varint(reader));
}

void write_counted(struct writer *writer, span bytes)
{
    write_varint(writer, bytes.size);
    write_bytes(writer, bytes);
}

uint32_t read_u32(struct reader *reader)
{
    uint32_t high = read_u16(reader);
    return high << 16 | read_u16(reader);
}

uint64_t read_u64(struct reader *reader)
{
    uint64_t high = read_u32(reader);
    return high << 32 | read_u32(reader);
}

void write_u32(struct writer *writer, uint32_t value)
{
    write_u16(writer, value >> 16);
    write_u16(writer, value);
}

void write_u64(struct writer *writer, uint64_t value)
{
    write_u32(writer, (uint32_t)(value >> 32));
    write_u32(writer, (uint32_t)value);
}

void write_sized(struct writer *writer, span bytes)
{
    write_u16(writer, (unsigned)bytes.size);
    write_bytes(writer, bytes);
}
