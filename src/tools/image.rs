//! `ctx_read` with a `path`: an image that code may read, for the model to look at.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use imagesize::ImageType;

use super::script::Input;
use super::{Call, Reply};
use crate::output::byte_size;

/// Model APIs refuse more than 5 MB of base64 or 8,000 pixels a side, and the refusal can end the conversation.
const MAX_BYTES: u64 = 3_750_000;
const MAX_SIDE: usize = 8_000;

#[derive(Debug, Clone)]
pub struct Image {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

pub fn read(call: &Call, path: &Path) -> anyhow::Result<Reply> {
    let (input, shown) = (Input::open(call, &*call.workspace.policy()?, path)?, path.display());
    ensure!(!input.is_folder(), "{shown} is a folder; `path` must name an image");
    let mut bytes = Vec::new();
    input.into_file().take(MAX_BYTES + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {shown}"))?;
    let media_type = match imagesize::image_type(&bytes) {
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Gif) => "image/gif",
        Ok(ImageType::Webp) => "image/webp",
        _ => bail!("{shown} is not a PNG, JPEG, GIF or WebP image; convert it, or read text with ctx_execute_file"),
    };
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{shown} is over the limit of {MAX_BYTES} bytes; scale it down");
    let size = imagesize::blob_size(&bytes).ok().filter(|size| size.width.min(size.height) > 0);
    let (width, height) = size.map(|size| (size.width, size.height)).with_context(|| format!("{shown} is damaged"))?;
    ensure!(
        width.max(height) <= MAX_SIDE,
        "{shown} is {width}x{height}, over the limit of {MAX_SIDE} a side; scale it down"
    );
    let text = format!("{shown}: {width}x{height}, {}", byte_size(bytes.len() as u64));
    Ok(Reply { image: Some(Image { media_type, bytes }), ..Reply::success(text) })
}
