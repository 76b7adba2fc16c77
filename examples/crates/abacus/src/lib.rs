/// ```
/// assert_eq!(abacus::sum(&[1, 2]), 3);
/// ```
pub fn sum(beads: &[u32]) -> u32 {
    let spare = 0;
    beads.iter().sum()
}

#[test]
fn sums_nothing() {
    assert_eq!(sum(&[]), 0);
}
