//! Ids as keys whose bytewise order is id order: all digits first, as numbers of any length, and then the others.

/// A number starts with this plus the count of its significant digits, or with `LONG` and the count in four bytes.
const SHORT: u8 = 2;
const LONG: u8 = 0xfe;
const TEXT: u8 = 0xff;
/// After a number's digits: the id itself follows, since it has leading zeros. It sorts before the one without.
const PADDED: u8 = b' ';
const PLAIN: u8 = b'~';

/// Makes `key` the key of `id`.
pub fn encode<'k>(id: &[u8], key: &'k mut Vec<u8>) -> &'k [u8] {
    key.clear();
    if !id.iter().all(u8::is_ascii_digit) {
        key.push(TEXT);
        key.extend_from_slice(id);
        return key;
    }
    let digits = &id[id.iter().take_while(|&&digit| digit == b'0').count()..];
    if digits.len() < usize::from(LONG - SHORT) {
        key.push(SHORT + digits.len() as u8);
    } else {
        key.push(LONG);
        key.extend((digits.len() as u32).to_be_bytes());
    }
    key.extend_from_slice(digits);
    if digits.len() == id.len() {
        key.push(PLAIN);
    } else {
        key.push(PADDED);
        key.extend_from_slice(id);
    }
    key
}

/// The id of a key.
pub fn decode(key: &[u8]) -> &[u8] {
    match key {
        [TEXT, id @ ..] | [LONG, _, _, _, _, id @ .., PLAIN] | [_, id @ .., PLAIN] => id,
        _ => key.rsplit(|&byte| byte == PADDED).next().unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_ids_do_and_give_them_back() {
        let long = ["9".repeat(251), "1".repeat(252), format!("0{}", "2".repeat(252)), "1".repeat(70_000)];
        let numbers = ["0", "00", "007", "07", "7", "9", "10"].into_iter().chain(long.iter().map(String::as_str));
        let ids: Vec<&str> = numbers.chain(["-1", "1 2", "1a", "a", "a~", "é"]).collect();
        let keys: Vec<Vec<u8>> = ids.iter().map(|id| encode(id.as_bytes(), &mut Vec::new()).to_vec()).collect();
        assert!(keys.is_sorted_by(|a, b| a < b));
        assert!(keys.iter().map(|key| decode(key)).eq(ids.iter().map(|id| id.as_bytes())));
    }
}
