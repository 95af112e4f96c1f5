import Foundation

/// A box.
struct Box {
    let size: Int
    var area: Int { return scale(size) }
    init(size: Int) { self.size = size }
    func get(at x: Int, or y: Int) -> Int { return helper.find(x) }
    func get(at x: Int, else y: String) -> Int { return 2 }
}

extension Box: Shape {
    func draw() {}
}

enum Side {
    case left
    case right
}

protocol Shape {
    func draw()
}
