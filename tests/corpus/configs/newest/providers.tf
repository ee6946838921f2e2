provider "aws" {
  region                      = "us-east-1"
  max_retries                 = 1
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_region_validation      = true

  endpoints {
    iam = "http://127.0.0.1:15140"
    ssm = "http://127.0.0.1:15140"
    sts = "http://127.0.0.1:15140"
  }
}
