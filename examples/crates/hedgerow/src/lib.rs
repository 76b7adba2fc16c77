pub fn plant(height: u8) -> Box<u8> {
    boxwood::boxed(height)
}
