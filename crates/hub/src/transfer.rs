//! Downloads one file, from where an earlier attempt stopped. It gets its name only once its checksum is right.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use banto_net::{Backoff, StatusCode, describe};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use tokio::time::{sleep, timeout};

use crate::api::{Api, File, PATIENCE};
use crate::cache::Shelf;
use crate::error::at;
use crate::{HubError, Progress};

const RETRY_WAIT: Backoff = Backoff { first: Duration::from_millis(300), longest: Duration::from_secs(5) };
/// In a row, that get no further than those before.
const MAX_RETRIES: u32 = 3;

pub(crate) async fn fetch(
    api: &Api<'_>,
    url: &str,
    file: &File,
    shelf: &Shelf,
    progress: Progress<'_>,
) -> Result<(), HubError> {
    let (blob, partial) = (shelf.blob(file), shelf.partial(file));
    if is_whole(&blob, file).await? {
        progress(file.size, file.size);
        return Ok(());
    }
    let _ = fs::remove_file(&blob);
    // What an earlier attempt left may be what is wrong, so then there is one more from the start.
    for _ in 0..if length(&partial) > 0 { 2 } else { 1 } {
        complete(api, url, file, &partial, progress).await?;
        if is_whole(&partial, file).await? {
            return fs::rename(&partial, &blob).map_err(at(&blob));
        }
        fs::remove_file(&partial).map_err(at(&partial))?;
    }
    Err(HubError::Corrupt(file.name.clone()))
}

async fn complete(
    api: &Api<'_>,
    url: &str,
    file: &File,
    partial: &Path,
    progress: Progress<'_>,
) -> Result<(), HubError> {
    let (mut retries, mut furthest) = (0, length(partial));
    loop {
        match append(api, url, file, partial, progress).await {
            Err(HubError::Unreachable(_)) if length(partial) > furthest => (retries, furthest) = (0, length(partial)),
            Err(HubError::Unreachable(why)) if retries < MAX_RETRIES => {
                tracing::debug!("a download is tried again: {why}");
                sleep(RETRY_WAIT.delay(retries)).await;
                retries += 1;
            }
            result => return result,
        }
    }
}

async fn append(api: &Api<'_>, url: &str, file: &File, partial: &Path, progress: Progress<'_>) -> Result<(), HubError> {
    let mut output = fs::File::options().create(true).append(true).open(partial).map_err(at(partial))?;
    let mut have = length(partial);
    if have >= file.size {
        return Ok(());
    }
    let mut response = api.get(url, have).await?;
    if response.status() != StatusCode::PARTIAL_CONTENT {
        have = output.set_len(0).map(|()| 0).map_err(at(partial))?;
    }
    while have < file.size {
        let bytes = match timeout(PATIENCE, response.chunk()).await {
            Ok(Ok(Some(bytes))) => bytes,
            Ok(Err(error)) => return Err(HubError::Unreachable(describe(error))),
            _ => return Err(HubError::Unreachable(format!("{} stopped short", file.name))),
        };
        output.write_all(&bytes).map_err(at(partial))?;
        have += bytes.len() as u64;
        progress(have.min(file.size), file.size);
    }
    Ok(())
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

async fn is_whole(path: &Path, file: &File) -> Result<bool, HubError> {
    if !path.exists() {
        return Ok(false);
    }
    let (own_path, File { size, checksum, .. }) = (path.to_owned(), file.clone());
    let check = move || -> io::Result<bool> {
        let is_git = checksum.len() == 40;
        let mut digest = Context::new(if is_git { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 });
        if is_git {
            digest.update(format!("blob {size}\0").as_bytes());
        }
        let (mut input, mut buffer) = (fs::File::open(own_path)?, vec![0; 1 << 20]);
        while let count @ 1.. = input.read(&mut buffer)? {
            digest.update(&buffer[..count]);
        }
        // After a power cut, its name must not lead to less than what was checked.
        input.sync_all()?;
        let found = banto_core::crypto::hex(digest.finish().as_ref());
        Ok(found.eq_ignore_ascii_case(&checksum))
    };
    tokio::task::spawn_blocking(check).await.map_err(io::Error::other).flatten().map_err(at(path))
}
