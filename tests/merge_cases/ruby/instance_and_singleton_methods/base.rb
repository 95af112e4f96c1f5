module M
  def one
    1
  end

  def self.one
    2
  end
end

describe M do
  it "counts" do
    check 3
  end
end
