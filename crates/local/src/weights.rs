//! Where each tensor lies in a model's files, in either format. One is read only when it is asked for.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use candle_core::quantized::ggml_file::qtensor_from_ggml;
use candle_core::quantized::{GgmlDType, gguf_file};
use candle_core::{Device, Tensor};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::description::read_json;
use crate::fault::{Fault, Result};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(crate) struct Weights(HashMap<String, Stored>);

#[derive(Clone)]
pub(crate) struct Stored {
    file: Arc<File>,
    offset: u64,
    pub kind: GgmlDType,
    pub shape: Vec<usize>,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Weights {
    pub fn of_safetensors(folder: &Path) -> Result<Self> {
        let index = read_json(&folder.join("model.safetensors.index.json"))?;
        let shards = index["weight_map"].as_object().map(|map| map.values().filter_map(Value::as_str).collect());
        let mut weights = Self(HashMap::new());
        for name in shards.unwrap_or_else(|| BTreeSet::from(["model.safetensors"])) {
            let kinds = weights.add_safetensors(&folder.join(name));
            let unknown = kinds.map_err(|error| Fault::Damaged(format!("{name}: {error}")))?;
            if let Some(kind) =
                unknown.iter().find(|kind| kind.starts_with("F8") || ["I32", "I8", "U8"].contains(&kind.as_str()))
            {
                return Err(Fault::Unsupported(format!(
                    "its weights are quantized as {kind}, and only GGUF's ways are known"
                )));
            }
        }
        weights.whole()
    }

    pub fn of_gguf(file: File, content: &gguf_file::Content) -> Result<Self> {
        let file = Arc::new(file);
        let stored = content.tensor_infos.iter().map(|(name, info)| {
            let offset = content.tensor_data_offset.saturating_add(info.offset);
            (
                name.clone(),
                Stored { file: file.clone(), offset, kind: info.ggml_dtype, shape: info.shape.dims().into() },
            )
        });
        Self(stored.collect()).whole()
    }

    pub fn find(&self, name: &str) -> Option<&Stored> {
        self.0.get(name)
    }

    pub fn get(&self, name: &str) -> Result<&Stored> {
        self.find(name).ok_or_else(|| Fault::Damaged(format!("its weights lack {name}")))
    }

    pub fn optional(&self, name: &str) -> Result<Option<Tensor>> {
        self.find(name).map(Stored::tensor).transpose()
    }

    /// Returns the kinds of number that were passed over.
    fn add_safetensors(&mut self, path: &Path) -> std::io::Result<Vec<String>> {
        let (file, mut length, mut unknown) = (Arc::new(File::open(path)?), [0; 8], Vec::new());
        file.read_exact_at(&mut length, 0)?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES {
            return Err(std::io::Error::other("it is not a safetensors file"));
        }
        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, 8)?;
        let mut entries: Map<String, Value> = serde_json::from_slice(&header)?;
        entries.remove("__metadata__");
        for (name, entry) in entries {
            let Entry { dtype, shape, data_offsets: [start, _] } = serde_json::from_value(entry)?;
            let kinds = [("F32", GgmlDType::F32), ("F16", GgmlDType::F16), ("BF16", GgmlDType::BF16)];
            match kinds.into_iter().find(|(known, _)| *known == dtype) {
                Some((_, kind)) => {
                    let offset = start.saturating_add(8 + length);
                    self.0.insert(name, Stored { file: file.clone(), offset, kind, shape });
                }
                None => unknown.push(dtype),
            }
        }
        Ok(unknown)
    }

    /// Checked before anything is loaded, since some tensors are read only while the model runs.
    fn whole(self) -> Result<Self> {
        for (name, stored) in &self.0 {
            let count = stored.shape.iter().fold(1, |count: usize, size| count.saturating_mul(*size));
            let end = stored.offset.saturating_add(stored.bytes_for(count) as u64);
            if end > stored.file.metadata().map_err(Fault::damaged)?.len() {
                return Err(Fault::Damaged(format!("its weights are cut off, in {name} or before")));
            }
        }
        Ok(self)
    }
}

impl Stored {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.bytes_for(self.shape.iter().product())];
        self.file.read_exact_at(&mut bytes, self.offset).map_err(Fault::damaged)?;
        Ok(bytes)
    }

    pub fn tensor(&self) -> Result<Tensor> {
        self.widen(&self.bytes()?, self.shape.clone())
    }

    /// A table with a row for each token can be most of a model, so it stays on disk.
    pub fn rows(&self, numbers: &[u32]) -> Result<Tensor> {
        let (rows, width) = self.dimensions()?;
        let size = self.bytes_for(width);
        let mut bytes = vec![0; size * numbers.len()];
        for (row, number) in bytes.chunks_mut(size).zip(numbers) {
            if *number as usize >= rows {
                return Err(Fault::damaged("its tokenizer has more tokens than its weights"));
            }
            self.file.read_exact_at(row, self.offset + u64::from(*number) * size as u64).map_err(Fault::damaged)?;
        }
        self.widen(&bytes, vec![numbers.len(), width])
    }

    pub fn dimensions(&self) -> Result<(usize, usize)> {
        Ok(candle_core::Shape::from_dims(&self.shape).dims2()?)
    }

    fn widen(&self, bytes: &[u8], shape: Vec<usize>) -> Result<Tensor> {
        Ok(qtensor_from_ggml(self.kind, bytes, shape, &Device::Cpu)?.dequantize(&Device::Cpu)?)
    }

    fn bytes_for(&self, count: usize) -> usize {
        (count / self.kind.block_size()).saturating_mul(self.kind.type_size())
    }
}
