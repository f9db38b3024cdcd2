m365-privileged-role-granted:
  matching:
    Operation: Add member to role.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: Role.DisplayName, NewValue: Global Administrator}
  non_matching:
    Operation: Add member to role.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: Role.DisplayName, NewValue: Global Reader}
m365-role-granted-to-self-or-guest:
  matching:
    Operation: Add member to role.
    ObjectId: '{user}'
    ModifiedProperties:
      - {Name: Role.DisplayName, NewValue: User Administrator}
  non_matching:
    Operation: Add member to role.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: Role.DisplayName, NewValue: User Administrator}
m365-administrator-role-granted:
  matching:
    Operation: Add member to role.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: Role.DisplayName, NewValue: Exchange Administrator}
  non_matching:
    Operation: Add member to role.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: Role.DisplayName, NewValue: Reports Reader}
m365-tenant-control-consented:
  matching:
    Operation: Add app role assignment to service principal.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: AppRole.Value, NewValue: full_access_as_app}
  non_matching:
    Operation: Add app role assignment to service principal.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: AppRole.Value, NewValue: User.Read.All}
m365-data-access-consented:
  matching:
    Operation: Add delegated permission grant.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - Name: DelegatedPermissionGrant.Scope
        NewValue: openid Mail.Read offline_access
  non_matching:
    Operation: Add delegated permission grant.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - Name: DelegatedPermissionGrant.Scope
        NewValue: User.Read openid profile
m365-application-credential-added:
  matching:
    Operation: Add service principal credentials.
    ObjectId: bob@corp.example
    ModifiedProperties: []
  non_matching:
    Operation: Update service principal.
    ObjectId: bob@corp.example
    ModifiedProperties: []
m365-federation-changed:
  matching:
    Operation: Set domain authentication.
    ObjectId: bob@corp.example
    ModifiedProperties: []
  non_matching:
    Operation: Verify domain.
    ObjectId: bob@corp.example
    ModifiedProperties: []
m365-mfa-disabled:
  matching:
    Operation: Update user.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: StrongAuthenticationRequirement, NewValue: '[]'}
  non_matching:
    Operation: Update user.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - Name: StrongAuthenticationRequirement
        NewValue: '[{"State":1}]'
m365-mfa-method-changed:
  matching:
    Operation: Admin registered security info.
    ObjectId: bob@corp.example
    ModifiedProperties: []
  non_matching:
    Operation: User registered security info.
    ObjectId: bob@corp.example
    ModifiedProperties: []
m365-conditional-access-removed:
  matching:
    Operation: Update conditional access policy.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - Name: ConditionalAccessPolicy
        NewValue: '{"state":"disabled"}'
  non_matching:
    Operation: Update conditional access policy.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - {Name: ConditionalAccessPolicy, NewValue: '{"state":"enabled"}'}
m365-policy-deleted:
  matching:
    Operation: Delete policy.
    ObjectId: bob@corp.example
    ModifiedProperties: []
  non_matching:
    Operation: Add policy.
    ObjectId: bob@corp.example
    ModifiedProperties: []
m365-audit-licence-removed:
  matching:
    Operation: Update user.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - Name: AssignedLicense
        NewValue: '[SkuName=SPE_E5, DisabledPlans=[M365_ADVANCED_AUDITING]]'
  non_matching:
    Operation: Update user.
    ObjectId: bob@corp.example
    ModifiedProperties:
      - Name: AssignedLicense
        NewValue: '[SkuName=SPE_E5, DisabledPlans=[]]'
m365-accounts-deleted:
  matching:
    Operation: Delete user.
    ObjectId: u{index}@corp.example
    ModifiedProperties: []
  non_matching:
    Operation: Update user.
    ObjectId: u{index}@corp.example
    ModifiedProperties: []
  count: 25
m365-accounts-removed:
  matching:
    Operation: Disable account.
    ObjectId: u{index}@corp.example
    ModifiedProperties: []
  non_matching:
    Operation: Enable account.
    ObjectId: u{index}@corp.example
    ModifiedProperties: []
  count: 8
m365-accounts-created:
  matching:
    Operation: Add user.
    ObjectId: u{index}@corp.example
    ModifiedProperties: []
  non_matching:
    Operation: Update user.
    ObjectId: u{index}@corp.example
    ModifiedProperties: []
  count: 10
