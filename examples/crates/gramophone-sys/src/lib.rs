#[link(name = "gramophone")]
extern "C" {
    pub fn gramophone_wind() -> i32;
}

#[test]
fn winds() {
    assert_eq!(unsafe { gramophone_wind() }, 0);
}
