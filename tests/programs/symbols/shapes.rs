mod geometry {
    pub struct Square(pub u32);

    pub trait Shape {
        fn area(&self) -> u32;
    }

    impl Shape for Square {
        #[inline(never)]
        fn area(&self) -> u32 {
            unsafe { std::ptr::read_volatile(&self.0) * self.0 }
        }
    }

    #[inline(never)]
    pub fn twice<T: Shape>(shape: &T) -> u32 {
        shape.area() + shape.area()
    }
}

fn main() {
    let side = std::env::args().count() as u32;
    std::process::exit(geometry::twice(&geometry::Square(side)) as i32 - 2);
}
