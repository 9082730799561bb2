//! Cuts a long record into the passages that are ranked and shown.

/// A passage is two pieces, so each overlaps its neighbours and nothing that is said is cut off from its answer.
const PIECE_BYTES: usize = 300;

/// Each has a vector, since small models read no more than that at once. Stored ones are numbered by this, so a change here needs them made again.
pub(crate) fn pieces(text: &str) -> Vec<&str> {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while rest.len() > PIECE_BYTES {
        let (head, _) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        let after = |mark: &str| head.rfind(mark).map(|at| at + mark.len()).filter(|end| *end > PIECE_BYTES / 4);
        let end = ["\n", ". ", "。", "、", " "].into_iter().find_map(after).unwrap_or(head.len());
        let piece;
        (piece, rest) = rest.split_at(end);
        pieces.push(piece);
    }
    pieces.push(rest);
    pieces
}

pub(crate) fn passages(text: &str) -> Vec<String> {
    let pieces = pieces(text);
    pieces.windows(2.min(pieces.len())).map(|pair| pair.concat().trim().into()).collect()
}
