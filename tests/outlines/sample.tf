variable "region" {
  default = "north"
}

locals {
  zones = ["a", "b"]
  owner = "shop"
}

# The till.
resource "aws_instance" "till" {
  ami  = var.image
  tags = { Name = "till" }
}
