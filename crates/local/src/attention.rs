//! Attention, for the decoder and the encoder alike.

use candle_core::Tensor;
use candle_nn::ops::softmax_last_dim;

use crate::fault::Result;

/// From a row for each token to (head, token, size).
pub(crate) fn by_head(rows: &Tensor, size: usize) -> Result<Tensor> {
    Ok(rows.reshape((rows.dim(0)?, (), size))?.transpose(0, 1)?.contiguous()?)
}

/// Takes all three by head, and returns a row for each token. Several heads of queries may share one of keys and values.
pub(crate) fn attend(queries: &Tensor, keys: &Tensor, values: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    let ((heads, count, size), (groups, known, _)) = (queries.dims3()?, keys.dims3()?);
    let queries = (queries.reshape((groups, (), size))? / (size as f64).sqrt())?;
    let scores = queries.matmul(&keys.t()?)?.reshape((heads, count, known))?;
    let scores = mask.into_iter().try_fold(scores, |scores, mask| scores.broadcast_add(mask))?;
    let mixed = softmax_last_dim(&scores)?.reshape((groups, (), known))?.matmul(values)?;
    Ok(mixed.reshape((heads, count, size))?.transpose(0, 1)?.reshape((count, ()))?)
}
