//! A source's text as compressed blocks, each of whole characters, and reading it back.

use std::cell::RefCell;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Transaction, params};
use zstd::bulk::{Compressor, Decompressor};

use super::error::damage;
use super::{Result, Source, Store, StoreError, unsigned};

/// Large enough to compress well, small enough that a search can unpack one for each candidate.
pub(super) const BLOCK_BYTES: usize = 16 << 10;

pub(super) struct Block {
    start: u64,
    newlines: u64,
    data: Vec<u8>,
}

impl Block {
    pub fn insert(&self, tx: &Transaction, source: i64) -> rusqlite::Result<()> {
        tx.prepare_cached("INSERT INTO blocks (source, start, newlines, data) VALUES (?1, ?2, ?3, ?4)")?
            .execute(params![source, self.start as i64, self.newlines as i64, self.data])
            .map(drop)
    }
}

pub(super) struct Packer(Compressor<'static>);

impl Packer {
    pub fn new() -> Result<Self> {
        let mut compressor = Compressor::new(1).map_err(StoreError::Compress)?;
        // SQLite has no checksums of its own.
        compressor.include_checksum(true).map_err(StoreError::Compress)?;
        Ok(Self(compressor))
    }

    pub fn pack(&mut self, text: &str, start: u64, newlines: u64) -> Result<Block> {
        Ok(Block { start, newlines, data: self.0.compress(text.as_bytes()).map_err(StoreError::Compress)? })
    }
}

fn unpack(data: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        /// Making one asks the processor for its features, which is slow in a virtual machine.
        static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
    }
    UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(data, BLOCK_BYTES))
}

/// The block that holds `offset`, with its start. None if the source has been deleted.
fn block_at(db: &Connection, source: i64, offset: u64) -> rusqlite::Result<Option<(u64, String)>> {
    let block = db
        .prepare_cached("SELECT start, data FROM blocks WHERE source = ?1 AND start <= ?2 ORDER BY start DESC LIMIT 1")?
        .query_row([source, offset as i64], |row| {
            let bytes = unpack(row.get_ref(1)?.as_blob()?).map_err(damage)?;
            Ok((unsigned(row, 0)?, String::from_utf8(bytes).map_err(damage)?))
        })
        .optional()?;
    Ok(block.filter(|(start, text)| offset < start + text.len() as u64))
}

/// The text in `range`, less a character that its end would split. None if the source has been deleted.
pub(super) fn text_in(db: &Connection, source: i64, range: Range<u64>) -> rusqlite::Result<Option<String>> {
    let mut text = String::with_capacity((range.end - range.start) as usize);
    let mut offset = range.start;
    while offset < range.end {
        let Some((start, block)) = block_at(db, source, offset)? else { return Ok(None) };
        let part = block.get((offset - start) as usize..block.floor_char_boundary((range.end - start) as usize));
        text.push_str(part.ok_or_else(|| damage("a chunk starts inside a character"))?);
        offset = start + block.len() as u64;
    }
    Ok(Some(text))
}

/// Streams a source's text, as far as it went when the source was looked up.
pub struct TextReader {
    store: Store,
    source: Source,
    /// Where the next block starts.
    next: u64,
    block: io::Cursor<String>,
}

impl Store {
    /// Reads from the start of `line`, counted from 1.
    pub fn reader(&self, source: &Source, line: u64) -> io::Result<TextReader> {
        let before = line.saturating_sub(1);
        let start = self.read(|db| {
            db.prepare_cached(
                "SELECT start, newlines FROM blocks WHERE source = ?1 AND newlines < ?2 ORDER BY start DESC LIMIT 1",
            )?
            .query_row([source.id, before as i64], |row| Ok((unsigned(row, 0)?, unsigned(row, 1)?)))
            .optional()
        });
        let (next, newlines) = start.map_err(io::Error::other)?.unwrap_or_default();
        let mut reader = TextReader { store: self.clone(), source: source.clone(), next, block: io::Cursor::default() };
        for _ in newlines..before {
            if reader.skip_until(b'\n')? == 0 {
                break;
            }
        }
        Ok(reader)
    }
}

impl BufRead for TextReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.block.fill_buf()?.is_empty() && self.next < self.source.bytes {
            let block = self.store.read(|db| block_at(db, self.source.id, self.next)).map_err(io::Error::other)?;
            let (_, text) = block.ok_or_else(|| io::Error::other(StoreError::Removed(self.source.label.clone())))?;
            self.next += text.len() as u64;
            self.block = io::Cursor::new(text);
        }
        self.block.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.block.consume(amount);
    }
}

impl Read for TextReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.block.read(buffer)
    }
}
