use bytes::Buf;
use lz4_flex::block::{self, CompressTable};

const LZ4_HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const LZ4_BLOCK: usize = 64 << 10;
const LZ4_STORED: u32 = 1 << 31;
const LZ4: u8 = 3;
const ZSTD: u8 = 4;

/// The codecs' contexts and one buffer for their output.
pub struct Codec {
    table: CompressTable,
    packer: zstd::bulk::Compressor<'static>,
    unpacker: zstd::bulk::Decompressor<'static>,
    out: Vec<u8>,
}

/// The codec's number in a batch's attributes.
pub fn id(name: &str) -> u8 {
    match name {
        "lz4" => LZ4,
        "zstd" => ZSTD,
        _ => 0,
    }
}

impl Codec {
    pub fn new() -> Self {
        let (packer, unpacker) =
            (zstd::bulk::Compressor::new(3).unwrap(), zstd::bulk::Decompressor::new().unwrap());
        Self { table: CompressTable::large(), packer, unpacker, out: vec![0; 2 << 20] }
    }

    pub fn pack(&mut self, id: u8, plain: &[u8]) -> &[u8] {
        if id == ZSTD {
            let length = self.packer.compress_to_buffer(plain, &mut self.out[..]).unwrap();
            return &self.out[..length];
        }
        let mut end = LZ4_HEADER.len();
        self.out[..end].copy_from_slice(&LZ4_HEADER);
        for chunk in plain.chunks(LZ4_BLOCK) {
            let length =
                block::compress_into_with_table(chunk, &mut self.out[end + 4..], &mut self.table).unwrap();
            self.out[end..end + 4].copy_from_slice(&(length as u32).to_le_bytes());
            end += 4 + length;
        }
        self.out[end..end + 4].fill(0);
        &self.out[..end + 4]
    }

    pub fn unpack(&mut self, id: u8, mut stored: &[u8]) {
        if id == ZSTD {
            self.unpacker.decompress_to_buffer(stored, &mut self.out[..]).unwrap();
        } else if id == LZ4 {
            assert!(stored.starts_with(&LZ4_HEADER));
            stored.advance(LZ4_HEADER.len());
            while let header @ 1.. = stored.get_u32_le() {
                let data = stored.split_off(..(header & !LZ4_STORED) as usize).unwrap();
                if header & LZ4_STORED == 0 {
                    block::decompress_into(data, &mut self.out).unwrap();
                }
            }
        }
    }
}
