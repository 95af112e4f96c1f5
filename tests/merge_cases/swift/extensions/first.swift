extension A {
  func get(at x: Int) -> Int { return 10 }
}

extension A {
  func get(for x: Int) -> Int { return 2 }
}
