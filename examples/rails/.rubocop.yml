AllCops:
  NewCops: enable
  SuggestExtensions: false
  TargetRubyVersion: 3.1
  Exclude:
    - db/schema.rb

Style/HashSyntax:
  EnforcedShorthandSyntax: either
