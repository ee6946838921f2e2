terraform {
  required_version = ">= 1.10"

  # The pipeline passes the bucket to init.
  backend "s3" {
    key          = "dev/app.tfstate"
    use_lockfile = true
  }
}

module "app" {
  source = "../../../modules/app"
  teams  = ["web"]
}
