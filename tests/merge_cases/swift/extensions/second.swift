extension A {
  func get(at x: Int) -> Int { return 1 }
}

extension A {
  func get(for x: Int) -> Int { return 20 }
}
